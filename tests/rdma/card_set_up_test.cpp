// Setting links up on a card, whose every control call is a slow command.

#include <sys/resource.h>

#include <latch>
#include <set>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "base/slow_call.hpp"
#include "support/card.hpp"
#include "support/node.hpp"
#include "support/strict_verbs.hpp"

namespace weft::test {
namespace {

BOOST_AUTO_TEST_SUITE(card_set_up)

BOOST_DATA_TEST_CASE(a_silent_neighbour_holds_up_no_other_endpoint,
                     boost::unit_test::data::make({transport::verbs, transport::ud}), kind) {
  const auto is_silent = watched<bool>{};
  const auto asked = occurrences{};
  auto waiting = card::under_test();
  waiting.resolve_neighbour = [=] {
    if (is_silent.get()) {
      asked.add();
      eventually([&] {
        return std::this_thread::sleep_for(std::chrono::milliseconds{1}), !is_silent.get();
      });
    }
  };
  const auto card = card::acting_as{waiting};
  auto options = one_port_options();
  options.transports = {kind};
  const auto server = node{options};
  const auto client = node{options};
  const auto where = server.listen();
  const auto first = must(client->connect(where));
  BOOST_TEST_REQUIRE(!deliver(first, checked_id, pattern({})));

  is_silent.set(true);
  const auto second = must(client->connect(where));
  asked.reach(1);
  const auto given_up = must(client->connect(where));
  asked.reach(2);
  given_up.close(duration::zero());
  BOOST_TEST(!deliver(first, checked_id, pattern({0, 1})));
  is_silent.set(false);
  BOOST_TEST(!deliver(second, checked_id, pattern({1, 0})));
  BOOST_TEST(client.count(event_kind::degraded) == 0U);
}

BOOST_AUTO_TEST_CASE(any_number_of_calls_that_hang_on_one_device_hold_up_none_on_another) {
  const auto devices = std::array<int, 2>{};
  const auto released = std::make_shared<std::latch>(1);
  const auto ended = occurrences{};
  for (auto count = 0; count < 100; ++count) {
    detail::run_off_shard(devices.data(), [=] { released->wait(), ended.add(); });
  }
  detail::run_off_shard(&devices[1], [=] { ended.add(); });
  ended.reach(1);
  BOOST_TEST(ended.count() == 1U);
  released->count_down();
  ended.reach(101);
}

BOOST_AUTO_TEST_CASE(pinning_the_regions_on_a_new_device_holds_up_no_shard_and_no_other_region) {
  auto large = byte_vector(mib);
  const auto is_plugged_in = watched<bool>{};
  const auto pinning = occurrences{};
  const auto released = occurrences{};
  auto slow = card::under_test();
  slow.hides_last_device = [=] { return !is_plugged_in.get(); };
  slow.refuse_pin = [=, start = large.data()](std::span<const std::byte> bytes) {
    if (is_plugged_in.get() && bytes.data() <= start && start <= &bytes.back()) {
      pinning.add();
      released.reach(1);
    }
    return 0;
  };
  const auto card = card::acting_as{slow};
  const auto pair = connected_pair{};
  const auto whole = must(pair.server->register_region(large, {.access = rights::all}));
  const auto queue_pairs = strict_verbs::take_census().connected_pairs;

  is_plugged_in.set(true);
  pinning.reach(1);
  BOOST_TEST(!deliver(pair.to_server, checked_id, pattern({})));
  BOOST_TEST(pair.server->allocate_region(4096).has_value());
  const auto late = pair.client.connect(pair.server_address); // It does without the new device.
  BOOST_TEST(strict_verbs::take_census().connected_pairs == 2 * queue_pairs);
  released.add();
  eventually([&] { return strict_verbs::take_census().connected_pairs == 2 * (queue_pairs + 2); });
  must(pair.to_server.put(pattern({}, mib), whole.descriptor(), 0).wait());
  BOOST_TEST(matches(large, {}));
}

BOOST_AUTO_TEST_CASE(a_link_costs_few_commands_and_a_queue_pair_only_on_each_port_that_it_uses) {
  const auto card = card::acting_as{card::named("connectx-roce")};
  const auto server = node{};
  const auto client = node{one_port_options()};
  const auto where = server.listen();
  auto peers = std::vector<endpoint>{};
  for (auto count = 0; count < 12; ++count) {
    peers.push_back(client.connect(where));
  }
  const auto asked = card::asked();
  BOOST_TEST(asked.queue_pairs.size() == 2 * peers.size());
  BOOST_TEST(asked.control_calls < 40 * peers.size());
  BOOST_TEST(std::set(asked.completion_vectors.begin(), asked.completion_vectors.end()).size() >
             1U);
  BOOST_TEST(asked.may_destroy_after_removal);
}

BOOST_AUTO_TEST_CASE(a_crowd_connects_and_resumes_on_a_slow_card_and_no_other_link_is_lost) {
  const auto* wanted = std::getenv("WEFT_TEST_PEERS"); // NOLINT(concurrency-mt-unsafe)
  const auto count = wanted != nullptr ? std::stoul(wanted) : 64;
  auto slow = card::under_test();
  slow.control_time = std::chrono::microseconds{500};
  const auto card = card::acting_as{slow};
  auto options = one_port_options();
  options.window_bytes = smallest_window;
  const auto pair = connected_pair{options};
  std::uint32_t beats = 0;
  const auto keep_busy_until = [&](event_kind kind, std::size_t events) {
    for (auto seen = std::size_t{0}; seen < events;) { // Patience starts anew with each event.
      eventually([&] {
        BOOST_TEST_REQUIRE(!deliver(pair.to_server, checked_id, pattern({0, beats++})));
        return std::exchange(seen, pair.client.count(kind)) != seen;
      });
    }
  };
  auto peers = std::vector<endpoint>{};
  while (peers.size() < count) {
    peers.push_back(must(pair.client->connect(pair.server_address)));
  }
  keep_busy_until(event_kind::connected, count + 1);
  BOOST_TEST(pair.client.count(event_kind::degraded) == 0U);
  std::ranges::for_each(peers, &endpoint::drop_link);
  keep_busy_until(event_kind::resumed, count);
  BOOST_TEST(pair.client.count(event_kind::degraded) == count);
  BOOST_TEST(pair.client.count(event_kind::reset) == 0U);
  BOOST_TEST(strict_verbs::take_violations().empty());
}

BOOST_AUTO_TEST_CASE(a_queue_pair_at_the_memlock_limit_evicts_and_then_names_the_limit) {
  auto limit = rlimit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  const auto lowered = rlimit{std::min<rlim_t>(limit.rlim_cur, 1024 * mib), limit.rlim_max};
  ::setrlimit(RLIMIT_MEMLOCK, &lowered);
  const auto is_full = watched<bool>{};
  auto full = card::under_test();
  full.refuse_queue_pair = [is_full] { return is_full.get() ? ENOMEM : 0; };
  const auto card = card::acting_as{full};
  const auto cached = pattern({}, mib);
  const auto pair = connected_pair{one_port_options()};
  const auto theirs = must(pair.server->allocate_region(mib, {.access = rights::all}));
  must(pair.to_server.put(cached, theirs.descriptor(), 0).wait());
  BOOST_TEST(pair.client.metric("weft_cache_evictions_total") == 0U);

  is_full.set(true);
  const auto refused = must(pair.client->connect(pair.server_address));
  eventually([&] { return mentions(refused.info().last_error, "memlock limit"); });
  BOOST_TEST(pair.client.metric("weft_cache_evictions_total") != 0U);
  is_full.set(false);
  await_link(refused);
  ::setrlimit(RLIMIT_MEMLOCK, &limit);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
