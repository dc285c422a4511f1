#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Far more address space than memory: most of it is one block, mapped again and again. The first
/// block, the last two and those around each 2 GiB, where a narrow length would wrap, are its own.
class sparse_buffer {
public:
  static constexpr auto block = 4 * mib;

  explicit sparse_buffer(std::size_t size)
      : bytes_{map(nullptr, size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1), size} {
    const auto shared = memfd_create("weft-test-block", MFD_CLOEXEC);
    if (ftruncate(shared, block) != 0) {
      fail("cannot make the shared block");
    }
    for (auto offset = std::size_t{0}; offset < size; offset += block) {
      if (offset + 2 * block >= size || (offset + block) % (2048 * mib) < 2 * block) {
        own_.push_back(bytes_.subspan(offset, std::min(block, size - offset)));
      } else {
        map(&bytes_[offset], block, MAP_SHARED | MAP_FIXED | MAP_POPULATE, shared);
      }
    }
    close(shared);
  }
  sparse_buffer(const sparse_buffer&) = delete;
  sparse_buffer& operator=(const sparse_buffer&) = delete;
  ~sparse_buffer() { munmap(bytes_.data(), bytes_.size()); }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  [[nodiscard]] const std::vector<std::span<std::byte>>& own_blocks() const { return own_; }

private:
  static std::byte* map(void* at, std::size_t size, int flags, int file) {
    auto* mapped = mmap(at, size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (mapped == MAP_FAILED) {
      fail("cannot map " + std::to_string(size) + " bytes");
    }
    return static_cast<std::byte*>(mapped);
  }

  std::span<std::byte> bytes_;
  std::vector<std::span<std::byte>> own_;
};

/// A buffer from the heap, whose release is counted.
receive_buffer counted_buffer(std::size_t size, const occurrences& released) {
  const auto storage = std::make_shared<byte_vector>(size);
  return {*storage, {storage.get(), [storage, released](void*) { released.add(); }}};
}

message_handler check_into(const node& receiver) {
  return [received = receiver.received()](message arrived) {
    received.with([&](tally& sum) { sum.take(arrived.bytes()); });
  };
}

runtime_options with_budgets(std::size_t each, std::size_t total) {
  auto options = test_options();
  options.receive_budget_bytes = each;
  options.total_receive_budget_bytes = total;
  return options;
}

} // namespace

BOOST_AUTO_TEST_SUITE(sizes)

BOOST_FIXTURE_TEST_CASE(empty_messages_with_null_pointers_complete_once_each, connected_pair) {
  const auto sizes = watched<std::vector<std::size_t>>{};
  server->on_message(spare_id, [sizes](message arrived) {
    sizes.with([&](auto& all) { all.push_back(arrived.bytes().size()); });
  });
  const auto empty_parts = std::array<std::span<const std::byte>, 3>{};
  const auto pack_nothing = [](std::span<std::byte>) {};
  const auto done = std::array<outcome, 4>{};
  must(to_server.send(spare_id, {}));
  must(to_server.send(spare_id, {}, done[0]));
  must(to_server.send_parts(spare_id, {}, done[1]));
  must(to_server.send_parts(spare_id, empty_parts, done[2]));
  must(to_server.send_packed(spare_id, 0, pack_nothing, done[3]));

  for (const auto& one : done) {
    BOOST_TEST(one.wait().code() == errc::none);
  }
  BOOST_TEST(sizes.get() == std::vector<std::size_t>(5), boost::test_tools::per_element());
}

BOOST_FIXTURE_TEST_CASE(empty_elements_of_a_list_add_nothing, connected_pair) {
  auto index = std::uint32_t{0};
  for (const auto size : {kib, 200 * kib}) {
    const auto bytes = pattern({0, index++}, size);
    const auto whole = std::span{bytes};
    const auto parts = std::array<std::span<const std::byte>, 6>{
        {{}, whole.first(9), {}, whole.first(0), whole.subspan(9), {}}};
    const auto done = outcome{};
    must(to_server.send_parts(checked_id, parts, done));
    BOOST_TEST(done.wait().code() == errc::none);
  }
  BOOST_TEST(server.await_messages(2).bytes == 201 * kib);
}

BOOST_AUTO_TEST_CASE(sizes_around_each_boundary_arrive_whole_and_aligned) {
  const auto pair = connected_pair{narrow_options()};
  const auto last = watched<byte_vector>{};
  const auto misaligned = occurrences{};
  pair.server->on_message(spare_id, [=](message arrived) {
    last.set({arrived.bytes().begin(), arrived.bytes().end()});
    if (std::bit_cast<std::uintptr_t>(arrived.bytes().data()) % 8 != 0) {
      misaligned.add();
    }
  });
  for (const auto edge : {std::size_t{9}, 4 * kib, 32 * kib, large_message_bytes, 128 * kib, mib}) {
    for (const auto size : {edge - 9, edge - 8, edge - 1, edge, edge + 1, edge + 8}) {
      BOOST_TEST_INFO_SCOPE(size << " bytes");
      const auto lent = pattern({1, static_cast<std::uint32_t>(size)}, size);
      BOOST_TEST(!deliver(pair.to_server, spare_id, lent));
      BOOST_TEST((last.get() == lent));

      const auto copied = pattern({2, static_cast<std::uint32_t>(size)}, size);
      retry(pair.to_server, [&] { return pair.to_server.send(spare_id, copied); });
      flush(pair.to_server);
      BOOST_TEST((last.get() == copied));
    }
  }
  BOOST_TEST(misaligned.count() == 0U);
}

BOOST_AUTO_TEST_CASE(a_message_over_16_gib_arrives_while_heartbeats_keep_the_link_alive) {
  const auto size = scaled(16390 * mib + 5);
  const auto source = sparse_buffer{size};
  const auto target = sparse_buffer{size};
  auto index = std::uint32_t{0};
  for (const auto block : source.own_blocks()) {
    fill(block, {1, index++});
  }

  auto options = test_options();
  options.link_timeout = stretched(400ms); // Shorter than the transfer.
  const auto pair = connected_pair{options};
  const auto arrived_size = watched<std::size_t>{};
  pair.server->on_message(
      spare_id, [arrived_size](message arrived) { arrived_size.set(arrived.bytes().size()); },
      [bytes = target.bytes()](const endpoint&, std::size_t) { return receive_buffer{bytes}; });
  BOOST_TEST(code_of(pair.to_server.deliver(spare_id, source.bytes(), {.timeout = 4 * patience()})
                         .wait()) == errc::none);

  BOOST_TEST(arrived_size.get() == size);
  index = 0;
  for (const auto block : target.own_blocks()) {
    BOOST_TEST(matches(block, {1, index++}));
  }
  BOOST_TEST(pair.client.history() == "connected");
  BOOST_TEST(pair.server.history() == "connected");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(large_messages)

BOOST_FIXTURE_TEST_CASE(only_a_large_message_lands_in_the_supplied_buffer, connected_pair) {
  const auto storage = std::make_shared<byte_vector>(large_message_bytes + 2, std::byte{0xcc});
  const auto inner = std::span{*storage}.subspan(1, large_message_bytes);
  const auto steps = watched<std::string>{};
  const auto note = [steps](const std::string& step) {
    steps.with([&](auto& all) { all += step; });
  };
  server->on_message(
      spare_id,
      [=](message arrived) { note(arrived.bytes().data() == inner.data() ? "there " : "small "); },
      [=](const endpoint&, std::size_t size) {
        note("supply-" + std::to_string(size) + " ");
        return receive_buffer{inner, {storage.get(), [note, storage](void*) { note("drop"); }}};
      });

  must(to_server.send(spare_id, pattern({}, large_message_bytes - 1)));
  BOOST_TEST(!deliver(to_server, spare_id, pattern({3, 3}, large_message_bytes)));
  BOOST_TEST(steps.until([](const auto& all) { return all.ends_with("drop"); }) ==
             "small supply-65536 there drop");
  BOOST_TEST(matches(inner, {3, 3}));
  BOOST_TEST((storage->front() == std::byte{0xcc} && storage->back() == std::byte{0xcc}));
}

BOOST_FIXTURE_TEST_CASE(a_supplier_is_asked_at_most_eight_ahead, connected_pair) {
  const auto asked = occurrences{};
  const auto released = occurrences{};
  const auto furthest = watched<std::size_t>{};
  const auto supply = [=, received = server.received()](const endpoint&, std::size_t size) {
    furthest.set(std::max(furthest.get(), asked.add() - received.get().messages));
    return counted_buffer(size, released);
  };
  server->on_message(checked_id, check_into(server), supply);

  auto sources = std::vector<byte_vector>{};
  client.on_shard([&] {
    for (auto index = std::uint32_t{0}; index < 30; ++index) {
      must(to_server.send(checked_id, sources.emplace_back(pattern({0, index}, 70 * kib)),
                          outcome{}));
    }
  });
  flush(to_server);
  released.reach(30);
  BOOST_TEST(server.await_messages(30).messages == 30U);
  BOOST_TEST(asked.count() == 30U);
  BOOST_TEST(furthest.get() <= 8U);
}

BOOST_FIXTURE_TEST_CASE(a_supplier_that_would_block_holds_delivery_until_it_is_resumed,
                        connected_pair) {
  const auto asked = occurrences{};
  const auto supply = [asked](const endpoint&, std::size_t size) -> result<receive_buffer> {
    if (asked.add() == 1) {
      return tl::unexpected{error{errc::would_block}};
    }
    return counted_buffer(size, {});
  };
  server->on_message(checked_id, check_into(server), supply);
  must(to_server.send(checked_id, pattern({0, 0}, 100 * kib)));
  must(to_server.send(checked_id, pattern({0, 1})));
  asked.reach(1);
  BOOST_TEST(!deliver(to_client, checked_id, pattern({})));
  BOOST_TEST(asked.count() == 1U);
  BOOST_TEST(server.received().get().messages == 0U);

  to_client.resume_delivery();
  BOOST_TEST(server.await_messages(2).messages == 2U);
  BOOST_TEST(asked.count() == 2U);
}

BOOST_FIXTURE_TEST_CASE(a_message_without_a_fitting_buffer_fails_alone, connected_pair) {
  const auto released = occurrences{};
  const auto refuse = [](const endpoint&, std::size_t) -> result<receive_buffer> {
    return tl::unexpected{error{errc::system_error, "the disk is full"}};
  };
  const auto skimp = [released](const endpoint&, std::size_t size) {
    return counted_buffer(size - 1, released);
  };
  const auto large = pattern({}, 100 * kib);

  server->on_message(checked_id, check_into(server), refuse);
  BOOST_TEST(deliver(to_server, checked_id, large).code() == errc::refused);
  server->on_message(checked_id, check_into(server), skimp);
  BOOST_TEST(deliver(to_server, checked_id, large).code() == errc::message_too_large);
  BOOST_TEST(server.await(event_kind::delivery_failed, 2).cause.code() == errc::message_too_large);
  released.reach(1);

  server->on_message(checked_id, check_into(server));
  BOOST_TEST(deliver(to_server, checked_id, large).code() == errc::none);
  BOOST_TEST(server.await_messages(1).messages == 1U);
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(the_budget_limits_what_weft_allocates_but_not_what_the_host_supplies) {
  const auto pair = connected_pair{with_budgets(mib, 64 * mib)};
  const auto large = pattern({}, 2 * mib);
  BOOST_TEST(deliver(pair.to_server, checked_id, large).code() == errc::message_too_large);

  pair.server->on_message(
      checked_id, check_into(pair.server),
      [](const endpoint&, std::size_t size) { return counted_buffer(size, {}); });
  BOOST_TEST(deliver(pair.to_server, checked_id, large).code() == errc::none);
  BOOST_TEST(pair.server.await_messages(1).bytes == large.size());
}

BOOST_AUTO_TEST_CASE(max_payload_bytes_admits_one_payload_at_a_time_past_the_budget) {
  auto options = with_budgets(mib, 64 * mib);
  options.max_payload_bytes = 2 * mib;
  const auto pair = connected_pair{options};
  const auto kept = watched<payload>{};
  pair.server->on_message(spare_id, [kept](message arrived) { kept.set(arrived.retain()); });
  pair.server->on_call(spare_id, [](request asked) { asked.reply(asked.bytes()); });
  const auto large = pattern({}, 2 * mib);
  BOOST_TEST(matches(must(pair.to_server.call(spare_id, large).wait()).bytes(), {}));
  BOOST_TEST(deliver(pair.to_server, spare_id, pattern({}, 2 * mib + 1)).code() ==
             errc::message_too_large);
  BOOST_TEST_REQUIRE(!deliver(pair.to_server, spare_id, large));

  const auto second = outcome{};
  must(pair.to_server.send(spare_id, large, second));
  BOOST_TEST(code_of(pair.to_server.flush({.timeout = stretched(50ms)}).wait()) != errc::none);
  BOOST_TEST(!second.ready());
  kept.set({});
  second.must_succeed();
}

BOOST_AUTO_TEST_CASE(what_is_released_from_the_budget_stays_readable_and_holds_nobody_back) {
  const auto pair = connected_pair{with_budgets(mib, mib)};
  const auto loans = watched<std::vector<loan>>{};
  const auto parcels = watched<std::vector<parcel>>{};
  pair.server->on_message(spare_id, [loans](message arrived) {
    loans.with([&](auto& all) { all.emplace_back(arrived.borrow()).release_from_budget(); });
  });
  pair.server->on_call(spare_id, [parcels](request asked) {
    parcels.with([&](auto& all) { all.emplace_back(asked.body()).release_from_budget(); });
    asked.reply({});
  });
  const auto patient = operation_options{.timeout = patience()};
  for (const auto size : {30 * kib, 700 * kib}) {
    for (std::size_t sent = 0; sent < 3 * mib; sent += size) {
      must(pair.to_server.deliver(spare_id, pattern({}, size), patient).wait());
      must(pair.to_server.call(spare_id, pattern({}, size), patient).wait());
    }
  }
  const auto is_whole = [](const auto& kept) { return matches(kept.bytes(), {}); };
  BOOST_TEST(std::ranges::all_of(loans.get(), is_whole));
  BOOST_TEST(std::ranges::all_of(parcels.get(), is_whole));
}

BOOST_AUTO_TEST_CASE(what_one_endpoint_retains_counts_against_the_budget_of_all) {
  const auto pair = connected_pair{with_budgets(mib, mib)};
  const auto other = pair.client.connect(pair.server_address);
  const auto other_far_end = pair.server.await(event_kind::connected, 2).endpoint;
  const auto kept = watched<payload>{};
  pair.server->on_message(spare_id, [kept](message arrived) { kept.set(arrived.retain()); });
  const auto large = pattern({}, 700 * kib);
  BOOST_TEST_REQUIRE(!deliver(pair.to_server, spare_id, large));

  const auto waiting = outcome{};
  must(other.send(checked_id, large, waiting));
  const auto behind = outcome{};
  must(other.flush({.timeout = stretched(50ms)}).then(behind));
  BOOST_TEST(behind.wait().code() != errc::none);
  BOOST_TEST(!deliver(other_far_end, checked_id, pattern({})));
  BOOST_TEST(!waiting.ready());

  kept.set({});
  BOOST_TEST(waiting.wait().code() == errc::none);
  BOOST_TEST(pair.server.await_messages(1).bytes == large.size());
}

BOOST_FIXTURE_TEST_CASE(retaining_hands_over_what_weft_allocated_and_copies_what_the_host_supplied,
                        connected_pair) {
  const auto kept = watched<payload>{};
  const auto handed_over = watched<bool>{};
  const auto keep = [=](message arrived) {
    auto held = arrived.retain();
    handed_over.set(held.bytes().data() == arrived.bytes().data());
    kept.set(std::move(held));
  };
  server->on_message(spare_id, keep);
  BOOST_TEST(!deliver(to_server, spare_id, pattern({}, 100 * kib)));
  BOOST_TEST(handed_over.get());

  server->on_message(spare_id, keep,
                     [](const endpoint&, std::size_t size) { return counted_buffer(size, {}); });
  BOOST_TEST(!deliver(to_server, spare_id, pattern({4, 4}, 100 * kib)));
  BOOST_TEST(!handed_over.get());
  BOOST_TEST(kept.with([](const payload& held) { return matches(held.bytes(), {4, 4}); }));
}

BOOST_AUTO_TEST_SUITE_END()
