#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"
#include "support/device_features.hpp"
#include "support/strict_verbs.hpp"

namespace weft::test {
namespace {

constexpr auto by_the_nic = "weft_one_sided_operations_total";

/// The client has the key to the region, which a region's first use fetches.
struct keyed_pair : region_pair {
  keyed_pair() { fetch_key(remote); }

  void fetch_key(const region_descriptor& named) const {
    auto word = byte_vector(8);
    const auto before = client.metric(by_the_nic);
    eventually([&] {
      return must(to_server.get(word, named, 0).wait()), client.metric(by_the_nic) != before;
    });
  }

  [[nodiscard]] std::uint64_t add(const region_descriptor& named, std::uint64_t amount) const {
    return must(to_server.fetch_atomic<std::uint64_t>(atomic_op::add, named, 0, amount).wait());
  }
};

BOOST_FIXTURE_TEST_SUITE(one_sided, keyed_pair)

BOOST_DATA_TEST_CASE(the_nic_moves_exactly_the_bytes_of_a_put_and_a_get,
                     boost::unit_test::data::make<std::size_t>({1, 321, 513, 9000, 65495, 900'001}),
                     size) {
  const auto before = client.metric(by_the_nic);
  const auto sent = pattern({1, 1}, size);
  auto back = byte_vector(size);
  must(to_server.put(sent, remote, 3).wait());
  must(to_server.get(back, remote, 3).wait());
  BOOST_TEST((back == sent && is_untouched(at(0, 3)) && is_untouched(at(3 + size, 99))));
  BOOST_TEST(client.metric(by_the_nic) == before + 2);
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(the_ranges_of_a_transfer_are_posted_as_chains) {
  constexpr std::size_t ranges = 200;
  constexpr std::size_t size = 1000;
  const auto local = must(client->allocate_region(ranges * size));
  const auto plan =
      must(transfer::get_strided({local.bytes(), remote, 0, size, ranges, size, 2 * size}));
  const auto nic_before = client.metric(by_the_nic);
  const auto before = strict_verbs::take_census();
  must(to_server.run(plan).wait());
  const auto after = strict_verbs::take_census();
  BOOST_TEST(client.metric(by_the_nic) > nic_before);
  BOOST_TEST(after.requests - before.requests >= ranges);
  BOOST_TEST(4 * (after.posts - before.posts) < ranges);
}

BOOST_AUTO_TEST_CASE(remote_data_is_reported_once_after_its_put_has_landed) {
  const auto queue = must(server->open_completion_queue());
  must(to_client.bind({.receive = {queue}}));
  const auto before = client.metric(by_the_nic);
  const auto sent = pattern({}, 700 * kib);
  const auto writing = started{to_server.put(sent, remote, 0, {.data = 77})};
  auto entries = std::array<data_entry, 2>{};
  eventually([&] { return must(queue.read(std::span<data_entry>{entries})) == 1; });
  BOOST_TEST(matches(at(0, sent.size()), {}));
  BOOST_TEST((entries[0].data == 77 && entries[0].length == sent.size()));
  BOOST_TEST(writing.code() == errc::none);
  BOOST_TEST(client.metric(by_the_nic) == before + 1);
  BOOST_TEST(must(queue.read(std::span<data_entry>{entries})) == 0U);
}

BOOST_DATA_TEST_CASE(an_access_that_the_nic_refuses_fails_alone_and_is_not_replayed,
                     boost::unit_test::data::make({false, true}), is_put) {
  auto bytes = pattern({}, 100);
  const auto innocent = pattern({0, 1}, 100);
  auto both = std::vector<started<void>>{};
  strict_verbs::spoil_next_key();
  client.on_shard([&] {
    both.emplace_back(is_put ? to_server.put(bytes, remote, 0) : to_server.get(bytes, remote, 0));
    both.emplace_back(to_server.put(innocent, remote, 1000));
  });
  BOOST_TEST(both[0].code() == errc::access_denied);
  BOOST_TEST(both[1].code() == errc::none);
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST((is_untouched(at(0, 100)) && matches(bytes, {}) && matches(at(1000, 100), {0, 1})));
  BOOST_TEST(client.history() == "connected degraded resumed");
}

BOOST_AUTO_TEST_CASE(a_revocation_recalls_the_key_and_keeps_the_link) {
  must(whole.revoke().wait());
  BOOST_TEST(code_of(to_server.put(pattern({}), remote, 0).wait()) == errc::invalid_key);
  BOOST_TEST(is_untouched(*memory));
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(a_holder_that_does_not_answer_a_recall_loses_its_link_and_writes_nothing) {
  const auto released = occurrences{};
  const auto stalled = occurrences{};
  const auto bytes = pattern({});
  auto writing = std::optional<started<void>>{};
  must(client->shard().post([&] {
    stalled.add();
    released.reach(1);
    writing.emplace(to_server.put(bytes, remote, 0));
    stalled.add();
  }));
  stalled.reach(1);
  must(whole.revoke().wait());
  released.add();
  stalled.reach(2);
  BOOST_TEST(mentions(server.await(event_kind::degraded).cause, "did not give back its key"));
  BOOST_TEST(writing->code() == errc::invalid_key);
  BOOST_TEST(is_untouched(*memory));
}

BOOST_AUTO_TEST_CASE(more_regions_than_a_link_has_keys_for_are_all_reached) {
  auto regions = std::vector<region>{};
  while (regions.size() < 280) {
    regions.push_back(must(server->register_region(at(8 * regions.size(), 8), {rights::all})));
    fetch_key(regions.back().descriptor());
  }
  fetch_key(regions.front().descriptor());
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(a_region_that_opts_into_the_nics_atomics_has_those_and_no_others,
                     *needs("atomics")) {
  const auto counter = must(server->allocate_region(64, {rights::nic_atomic}));
  const auto named = counter.descriptor();
  const auto before = client.metric(by_the_nic);
  BOOST_TEST(add(named, 5) == 0U);
  BOOST_TEST(must(to_server.fetch_compare_swap<std::uint64_t>(named, 0, 4, 9).wait()) == 5U);
  BOOST_TEST(must(to_server.fetch_compare_swap<std::uint64_t>(named, 0, 5, 9).wait()) == 5U);
  BOOST_TEST(add(named, 0) == 9U);
  BOOST_TEST(client.metric(by_the_nic) == before + 4);

  const auto refusal = [](const pending<void>& wrong) { return code_of(wrong.wait()); };
  BOOST_TEST(refusal(to_server.atomic<std::uint32_t>(atomic_op::add, named, 0, 1)) ==
             errc::unsupported);
  BOOST_TEST(refusal(to_server.atomic<std::uint64_t>(atomic_op::max, named, 0, 1)) ==
             errc::unsupported);
  BOOST_TEST(refusal(to_server.atomic<std::uint64_t>(atomic_op::add, named, 4, 1)) ==
             errc::misaligned);
  auto forged = named;
  forged.access = rights::atomic;
  BOOST_TEST(refusal(to_server.atomic<std::uint64_t>(atomic_op::add, forged, 0, 1)) ==
             errc::access_denied);
  BOOST_TEST(code_of(server->allocate_region(64, {rights::atomic | rights::nic_atomic})) ==
             errc::invalid_argument);
  BOOST_TEST(add(named, 0) == 9U);
}

BOOST_AUTO_TEST_CASE(a_nics_atomic_under_a_failing_link_is_unknown_and_never_applied_twice,
                     *needs("atomics")) {
  const auto counter = must(server->allocate_region(8, {rights::nic_atomic}));
  std::uint64_t succeeded = 0;
  std::uint64_t unknown = 0;
  eventually([&] {
    BOOST_TEST_REQUIRE(add(counter.descriptor(), 0) >= succeeded);
    auto adds = std::vector<started<void>>{};
    client.on_shard([&] {
      while (adds.size() < 100) {
        adds.emplace_back(
            to_server.atomic<std::uint64_t>(atomic_op::add, counter.descriptor(), 0, 1));
      }
      to_server.drop_link();
    });
    for (const auto& each : adds) {
      ++(each.code() == errc::none ? succeeded : unknown);
      BOOST_TEST_REQUIRE((each.code() == errc::none || each.code() == errc::outcome_unknown));
    }
    return unknown != 0;
  });
  const auto total = add(counter.descriptor(), 0);
  BOOST_TEST((succeeded <= total && total <= succeeded + unknown));
}

BOOST_AUTO_TEST_CASE(a_nics_atomic_that_waits_for_a_put_holds_up_no_reply_and_fails_with_that_put,
                     *needs("atomics")) {
  const auto counter = must(server->allocate_region(8, {rights::nic_atomic}));
  const auto whole = must(server->register_region(*memory, {rights::all}));
  // The target's shard serves a grant of several ranges, so pausing holds the put up.
  const auto halves = std::array{region_range{mib / 2, mib / 2}, region_range{0, mib / 2}};
  const auto fresh = must(whole.grant(to_client, halves, rights::remote_write));
  BOOST_TEST(add(counter.descriptor(), 0) == 0U);
  client->on_call(spare_id, [](request asked) { asked.reply({}); });
  const auto stop = std::stop_source{};
  const auto bytes = pattern({}, mib);
  pause(server, to_client);
  const auto writing =
      started{to_server.put(bytes, fresh.descriptor(), 0, {.stop = stop.get_token()})};
  const auto adding =
      started{to_server.atomic<std::uint64_t>(atomic_op::add, counter.descriptor(), 0, 1)};
  BOOST_TEST(started{to_client.call(spare_id, {})}.code() == errc::none);
  stop.request_stop();
  BOOST_TEST(error_of(writing.wait()).cause() == errc::cancelled);
  to_client.resume_delivery();
  BOOST_TEST(adding.code() == errc::put_failed);
  BOOST_TEST(add(counter.descriptor(), 0) == 0U);
}

BOOST_AUTO_TEST_CASE(a_fenced_atomic_of_the_nic_waits_for_no_call, *needs("atomics")) {
  const auto counter = must(server->allocate_region(8, {rights::nic_atomic}));
  const auto held = watched<std::shared_ptr<request>>{};
  server->on_call(spare_id,
                  [held](request asked) { held.set(std::make_shared<request>(std::move(asked))); });
  const auto calling = started{to_server.call(spare_id, {})};
  const auto adding = started{
      to_server.atomic<std::uint64_t>(atomic_op::add, counter.descriptor(), 0, 1, {.fence = true})};
  BOOST_TEST(adding.code() == errc::none);
  held.until([](const auto& asked) { return asked != nullptr; })->reply({});
  BOOST_TEST(calling.code() == errc::none);
}

BOOST_AUTO_TEST_CASE(puts_with_data_that_are_given_up_behind_their_notices_break_no_protocol) {
  const auto bytes = pattern({}, 600);
  const auto stop = std::stop_source{};
  const auto stalled = occurrences{};
  const auto released = occurrences{};
  must(server->shard().post([=] { stalled.add(), released.reach(1); })); // So no credit comes.
  stalled.reach(1);
  const auto before = client.metric(by_the_nic);
  auto puts = std::vector<started<void>>{};
  while (puts.size() < 8) {
    puts.emplace_back(to_server.put(bytes, remote, 0, {.stop = stop.get_token(), .data = 1}));
    eventually([&] { return client.metric(by_the_nic) == before + puts.size(); });
  }
  stop.request_stop();
  BOOST_TEST(puts.back().code() == errc::outcome_unknown);
  released.add();
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(server.metric("weft_protocol_errors_total") == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
