// Memory on cards that differ from Soft-RoCE, and memory that no card can have.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "support/card.hpp"
#include "support/node.hpp"
#include "support/strict_verbs.hpp"

namespace weft::test {
namespace {

constexpr auto one_sided_total = "weft_one_sided_operations_total";

std::vector<card::registration> registrations_in(std::span<const std::byte> range) {
  auto found = card::asked().registrations;
  std::erase_if(found, [&](const card::registration& each) {
    return each.bytes.data() + each.bytes.size() <= range.data() ||
           each.bytes.data() >= range.data() + range.size();
  });
  return found;
}

/// A shared mapping of a file that was opened to read, with a pattern at each end. The rest is a
/// hole.
struct read_only_file {
  explicit read_only_file(std::size_t size) {
    const int writable = ::memfd_create("weft-test-file", MFD_CLOEXEC);
    const auto end = pattern({}, mib);
    BOOST_TEST_REQUIRE(::pwrite(writable, end.data(), mib, 0) == static_cast<ssize_t>(mib));
    BOOST_TEST_REQUIRE(::pwrite(writable, end.data(), mib, static_cast<off_t>(size - mib)) > 0);
    const int file = ::open(("/proc/self/fd/" + std::to_string(writable)).c_str(), O_RDONLY);
    bytes = {static_cast<std::byte*>(::mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0)), size};
    ::close(file);
    ::close(writable);
  }
  read_only_file(const read_only_file&) = delete;
  read_only_file& operator=(const read_only_file&) = delete;
  ~read_only_file() { ::munmap(bytes.data(), bytes.size()); }

  std::span<std::byte> bytes;
};

BOOST_AUTO_TEST_SUITE(card_memory)

BOOST_AUTO_TEST_CASE(without_windows_eight_peers_of_a_region_register_it_once_for_each_device) {
  const auto card = card::acting_as{card::named("broadcom")};
  auto memory = pattern({}, 2 * mib);
  const auto pair = connected_pair{};
  const auto whole = must(pair.server->register_region(memory, {.access = rights::all}));
  auto peers = std::vector<endpoint>{};
  auto back = byte_vector(100 * kib);
  for (auto count = 0; count < 8; ++count) {
    const auto& peer = peers.emplace_back(pair.client.connect(pair.server_address));
    must(peer.get(back, whole.descriptor(), mib).wait());
    must(peer.put(back, whole.descriptor(), 0).wait());
  }
  BOOST_TEST(pair.client.metric(one_sided_total) == 16U);
  BOOST_TEST(std::ranges::equal(back, std::span{memory}.first(back.size())));
  BOOST_TEST(registrations_in(memory).size() == probe_transports()[1].ports.size());

  must(whole.revoke().wait());
  BOOST_TEST(code_of(peers[0].get(back, whole.descriptor(), 0).wait()) == errc::invalid_key);
  BOOST_TEST(pair.client.count(event_kind::degraded) == 0U);
}

BOOST_AUTO_TEST_CASE(
    without_windows_a_regions_key_has_only_its_rights_and_a_grants_only_its_range) {
  const auto card = card::acting_as{card::named("broadcom")};
  auto memory = byte_vector(mib);
  const auto pair = connected_pair{one_port_options()};
  const auto whole = must(pair.server->register_region(memory, {.access = rights::remote_read}));
  const auto part = must(whole.grant(pair.to_client, 4096, 100 * kib, rights::remote_write));
  must(pair.to_server.put(pattern({}, 100 * kib), part.descriptor(), 0).wait());
  const auto made = registrations_in(memory);
  BOOST_TEST_REQUIRE(made.size() == 2U);
  BOOST_TEST(made[0].access == unsigned{IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ});
  BOOST_TEST((made[1].bytes.data() == &memory[4096] && made[1].bytes.size() == 100 * kib));
}

BOOST_AUTO_TEST_CASE(on_a_card_without_atomics_only_the_nics_are_unsupported) {
  const auto card = card::acting_as{card::named("e810")};
  const auto pair = connected_pair{};
  const auto add_with = [&](rights access) {
    const auto counter = must(pair.server->allocate_region(8, {access}));
    return code_of(
        pair.to_server.atomic<std::uint64_t>(atomic_op::add, counter.descriptor(), 0, 1).wait());
  };
  BOOST_TEST(add_with(rights::nic_atomic) == errc::unsupported);
  BOOST_TEST(add_with(rights::atomic) == errc::none);
  BOOST_TEST(pair.client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(a_read_only_shared_file_is_sent_and_served_to_gets_on_the_same_link) {
  const auto* wanted = std::getenv("WEFT_TEST_FILE_MIB"); // NOLINT(concurrency-mt-unsafe)
  const auto file = read_only_file{(wanted != nullptr ? std::stoul(wanted) : 5) * mib};
  auto refusing = card::under_test(); // Not every kernel refuses it.
  refusing.refuse_pin = [&](std::span<const std::byte> bytes) {
    return bytes.data() >= file.bytes.data() && bytes.data() <= &file.bytes.back() ? EFAULT : 0;
  };
  const auto card = card::acting_as{wanted != nullptr ? card::under_test() : refusing};
  auto back = byte_vector(file.bytes.size());
  const auto pair = connected_pair{};
  const auto received = outcome{};
  must(pair.to_server.receive(back).then(
      [received](auto got) { received(got.map([](auto&&) {})); }));
  must(pair.to_client.post(file.bytes).wait());
  received.must_succeed();
  BOOST_TEST(std::ranges::equal(back, file.bytes));

  std::ranges::fill(back, std::byte{1});
  const auto served =
      must(pair.server->register_region(file.bytes, {.access = rights::remote_read}));
  must(pair.to_server.get(back, served.descriptor(), 0).wait());
  BOOST_TEST(std::ranges::equal(back, file.bytes));
  BOOST_TEST(registrations_in(file.bytes).empty());
  BOOST_TEST(pair.client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(writable_memory_that_cannot_be_pinned_is_filled_by_copying) {
  auto odd = byte_vector(3 * mib);
  auto refusing = card::under_test();
  refusing.refuse_pin = [&](std::span<const std::byte> bytes) {
    return bytes.data() + bytes.size() > odd.data() && bytes.data() <= &odd.back() ? EOPNOTSUPP : 0;
  };
  const auto card = card::acting_as{refusing};
  auto usual = pattern({0, 2}, odd.size());
  const auto pair = connected_pair{};
  const auto target = must(pair.server->register_region(odd, {.access = rights::all}));
  must(pair.to_server.put(pattern({0, 1}, odd.size()), target.descriptor(), 0).wait());
  BOOST_TEST(matches(odd, {0, 1}));

  const auto source = must(pair.client->register_region(usual, {.access = rights::all}));
  must(pair.to_client.get(odd, source.descriptor(), 0).wait());
  BOOST_TEST(matches(odd, {0, 2}));
  std::ranges::copy(pattern({0, 3}, odd.size()), odd.begin());
  must(pair.to_client.put(odd, source.descriptor(), 0).wait());
  BOOST_TEST(matches(usual, {0, 3}));
  BOOST_TEST(pair.client.history() == "connected");
}

BOOST_DATA_TEST_CASE(ordering_is_relaxed_only_if_wanted_and_never_where_peers_write,
                     boost::unit_test::data::make({true, false}), wanted) {
  const auto card = card::acting_as{card::under_test()};
  auto options = one_port_options();
  options.rdma.relaxed_ordering = wanted;
  auto memory = byte_vector(mib);
  auto back = byte_vector(mib);
  const auto pair = connected_pair{options};
  const auto whole = must(pair.server->register_region(memory, {.access = rights::all}));
  must(pair.to_server.get(back, whole.descriptor(), 0).wait());
  const auto is_relaxed = [](const card::registration& each) {
    return (each.access & IBV_ACCESS_RELAXED_ORDERING) != 0;
  };
  BOOST_TEST(std::ranges::any_of(registrations_in(std::span{back}.subspan(8192, 8)), is_relaxed) ==
             wanted);
  BOOST_TEST(std::ranges::any_of(card::asked().registrations, is_relaxed) == wanted);
  BOOST_TEST(
      std::ranges::none_of(registrations_in(std::span{memory}.subspan(8192, 8)), is_relaxed));
}

BOOST_AUTO_TEST_CASE(an_encrypted_link_is_in_a_protection_domain_without_the_hosts_memory) {
  const auto card = card::acting_as{card::named("broadcom")};
  auto options = one_port_options();
  options.domain.auth_key = must(generate_key());
  options.encrypt = encryption::all;
  auto memory = byte_vector(mib);
  const auto pair = connected_pair{options};
  const auto whole = must(pair.server->register_region(memory, {.access = rights::all}));
  must(pair.to_server.put(pattern({}, mib), whole.descriptor(), 0).wait());
  BOOST_TEST(matches(memory, {}));
  const auto pins = registrations_in(memory);
  BOOST_TEST_REQUIRE(pins.size() == 1U);
  BOOST_TEST(std::ranges::count(card::asked().queue_pairs, pins[0].domain) == 0);
}

BOOST_AUTO_TEST_CASE(a_grants_only_access_is_the_cards_and_revoking_512_costs_no_link) {
  auto slow = card::under_test();
  slow.control_time = std::chrono::microseconds{500};
  const auto card = card::acting_as{slow};
  const auto pair = connected_pair{};
  const auto pool = must(pair.server->allocate_region(mib));
  auto grants = std::vector<grant>{};
  auto back = byte_vector(large_message_bytes);
  for (std::size_t count = 0; count < 512; ++count) {
    grants.push_back(must(pool.grant(pair.to_client, count, back.size(), rights::remote_read)));
    must(pair.to_server
             .get(std::span{back}.first(count < 8 ? back.size() : 8), grants.back().descriptor(), 0)
             .wait());
  }
  BOOST_TEST(pair.client.metric(one_sided_total) >= 8U);
  const auto revoked = occurrences{};
  for (const auto& each : grants) {
    must(each.revoke().then([revoked](const result<>& /*done*/) { revoked.add(); }));
  }
  revoked.reach(grants.size());
  BOOST_TEST(!deliver(pair.to_server, checked_id, pattern({})));
  BOOST_TEST_INFO(pair.to_client.info().last_error.message());
  BOOST_TEST_INFO(pair.to_server.info().last_error.message());
  BOOST_TEST(pair.client.history() == "connected");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(any_card)

BOOST_AUTO_TEST_CASE(messages_of_every_size_cross_both_ways_while_the_link_is_dropped) {
  const auto pair = connected_pair{};
  const auto plan = stream_plan{{}, 60, {8, 200, 5000, 40'000, 100 * kib, 700 * kib}};
  const auto there = start_stream(pair.to_server, plan);
  const auto back = start_stream(pair.to_client, plan);
  for (const auto count : {10U, 30U}) {
    pair.server.await_messages(count);
    pair.to_server.drop_link();
  }
  there.must_succeed();
  back.must_succeed();
  BOOST_TEST(pair.server.await_messages(plan.count).messages == plan.count);
  BOOST_TEST(pair.client.await_messages(plan.count).messages == plan.count);
  BOOST_TEST(pair.client.count(event_kind::resumed) != 0U);
  BOOST_TEST(strict_verbs::take_violations().empty());
}

BOOST_AUTO_TEST_CASE(datagrams_cross) {
  auto options = test_options();
  options.transports = {transport::ud};
  const auto server = node{options};
  const auto client = node{options};
  const auto peer = must(client->connect(server.listen()));
  BOOST_TEST(!deliver(peer, checked_id, pattern({}, 100 * kib)));
  BOOST_TEST(peer.info().link == transport::ud);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
