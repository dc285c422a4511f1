// One subscription for several ids, calls and events.

#include <map>

#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"
#include "unit/killing.hpp"

namespace weft::test {
namespace {

/// A server with one subscription. The test's thread plays the subscriber, and writes each item
/// down in a journal for its endpoint.
struct subscribed_server {
  using journal = std::vector<std::string>;

  static constexpr auto data_id = message_id{10};
  static constexpr auto end_id = message_id{11};
  static constexpr auto lookup_id = message_id{12};

  static runtime_options two_shards() {
    auto options = test_options();
    options.shards = 2;
    return options;
  }

  subscribed_server() { subscribe(); }

  void subscribe() const {
    must(server.subscribe({.messages = {data_id, end_id}, .calls = {lookup_id}, .events = true},
                          [pushed = pushed](batch<incoming> items) { pushed.set(items); }));
  }

  [[nodiscard]] batch<incoming> next_batch(place where = place::current()) const {
    pushed.until([](const auto& held) { return held.has_value(); }, where);
    return *pushed.with([](auto& held) { return std::exchange(held, std::nullopt); });
  }

  void note(incoming item) {
    ++taken;
    if (const auto* arrived = std::get_if<delivered_message>(&item)) {
      note(arrived->source, arrived->id == data_id ? "data" : "end", arrived->body.bytes());
    } else if (auto* asked = std::get_if<request>(&item)) {
      note(asked->endpoint(), "call", asked->bytes());
      asked->reply({});
    } else {
      const auto& event = std::get<endpoint_event>(item);
      seen[event.endpoint.info().session_id].emplace_back(to_string(event.kind));
    }
  }

  void note(const endpoint& from, const std::string& what, std::span<const std::byte> bytes) {
    const auto name = label_of(bytes);
    seen[from.info().session_id].push_back(
        matches(bytes, name) ? what + " " + std::to_string(name.index) : "damaged");
  }

  void take_until(std::size_t count, place where = place::current()) {
    while (taken < count) {
      const auto items = next_batch(where);
      while (auto item = items.take()) {
        note(std::move(*item));
      }
    }
  }

  /// Starts `count` messages and calls, and gives what the subscriber should write down.
  journal send_mix(const endpoint& peer, std::uint32_t count) {
    auto expected = journal{"connected"};
    for (std::uint32_t index = 0; index < count; ++index) {
      const auto bytes = pattern({0, index}, index % 16 == 0 ? 80 * kib : 16);
      if (index % 5 == 2) {
        replies.emplace_back(peer.call(lookup_id, pattern({0, index})));
      } else {
        retry(peer, [&] { return peer.send(index % 5 == 4 ? end_id : data_id, bytes); });
      }
      const auto what = std::array{"data ", "data ", "call ", "data ", "end "}.at(index % 5);
      expected.push_back(what + std::to_string(index));
    }
    return expected;
  }

  /// When this returns, the subscription has all that `peer` has sent.
  static void await_queued(const endpoint& peer) {
    BOOST_TEST(started{peer.deliver(spare_id, {})}.code() == errc::none);
  }

  [[nodiscard]] endpoint connect() const {
    server.on_message(spare_id, [](message /*marker*/) {});
    return client.connect(to_string(must(server.listen("127.0.0.1:0"))));
  }

  node client;
  runtime server = must(runtime::start(two_shards()));
  watched<std::optional<batch<incoming>>> pushed;
  std::map<std::uint64_t, journal> seen;
  std::size_t taken = 0;
  std::vector<started<parcel>> replies;
};

BOOST_FIXTURE_TEST_SUITE(subscriptions, subscribed_server)

BOOST_AUTO_TEST_CASE(each_endpoint_keeps_its_order_among_ids_calls_and_events) {
  constexpr std::uint32_t count = 100;
  auto expected = std::map<std::uint64_t, journal>{};
  for (auto peers = 0; peers < 4; ++peers) {
    const auto peer = connect();
    expected[peer.info().session_id] = send_mix(peer, count);
    expected[peer.info().session_id].emplace_back("closed");
    peer.close(patience());
  }
  take_until(4 * (count + 2));
  BOOST_TEST_REQUIRE(seen.size() == expected.size());
  for (const auto& [session, lines] : expected) {
    BOOST_TEST(seen[session] == lines, boost::test_tools::per_element());
  }
  for (const auto& reply : replies) {
    must(reply.wait());
  }
}

BOOST_AUTO_TEST_CASE(closed_does_not_overtake_messages_that_wait_for_the_subscriber) {
  const auto peer = connect();
  auto held = next_batch();
  note(held.take().value());
  const auto session = peer.info().session_id;
  must(peer.send(data_id, pattern({0, 0}, 80 * kib)));
  must(peer.send(end_id, pattern({0, 1})));
  peer.close();
  client.await(event_kind::closed);
  eventually([&] { return server.peers().empty(); });
  BOOST_TEST(!pushed.get());
  held = {};
  take_until(4);
  BOOST_TEST(seen[session] == (journal{"connected", "data 0", "end 1", "closed"}),
             boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_subscriber_that_dies_in_a_batch_loses_nothing_that_it_had_not_taken) {
  const auto peer = connect();
  const auto expected = send_mix(peer, 40);
  await_queued(peer);
  auto lives = std::size_t{0};
  while (taken < expected.size()) {
    {
      const auto items = next_batch();
      for (auto share = lives++ % 4; share > 0; --share) {
        if (auto item = items.take()) {
          note(std::move(*item));
        }
      }
    }
    subscribe();
  }
  BOOST_TEST(lives > 20U);
  BOOST_TEST(seen[peer.info().session_id] == expected, boost::test_tools::per_element());
  for (const auto& reply : replies) {
    must(reply.wait());
  }
}

BOOST_AUTO_TEST_CASE(other_topics_cannot_overtake_what_a_subscriber_has_left) {
  const auto peer = connect();
  const auto expected = send_mix(peer, 10);
  await_queued(peer);
  std::ignore = next_batch();
  const auto ignore = [](const batch<incoming>& /*none comes*/) {};
  BOOST_TEST(code_of(server.subscribe({.messages = {end_id}}, ignore)) == errc::invalid_argument);
  subscribe();
  take_until(expected.size());
  BOOST_TEST(seen[peer.info().session_id] == expected, boost::test_tools::per_element());
  must(server.subscribe({.messages = {end_id}}, ignore));
}

BOOST_AUTO_TEST_CASE(a_subscriber_that_throws_in_a_batch_leaves_the_rest_to_the_next) {
  const auto peer = connect();
  auto held = next_batch();
  note(held.take().value());
  auto expected = send_mix(peer, 10);
  await_queued(peer);
  const auto thrown = occurrences{};
  must(server.subscribe({.messages = {data_id, end_id}, .calls = {lookup_id}, .events = true},
                        [thrown](const batch<incoming>& items) {
                          std::ignore = items.take();
                          thrown.add();
                          throw std::runtime_error{"the subscriber fails"};
                        }));
  held = {};
  thrown.reach(1);
  subscribe();
  expected.erase(expected.begin() + 1);
  take_until(expected.size());
  BOOST_TEST(seen[peer.info().session_id] == expected, boost::test_tools::per_element());
  BOOST_TEST(thrown.count() == 1U);
}

BOOST_AUTO_TEST_CASE(the_subscriber_and_its_waiting_items_outlive_the_inboxs_actor) {
  const auto peer = connect();
  auto held = next_batch();
  note(held.take().value());
  const auto expected = send_mix(peer, 20);
  await_queued(peer);
  kill_actor(server, "queues/inbox");
  held = {};
  take_until(expected.size());
  BOOST_TEST(seen[peer.info().session_id] == expected, boost::test_tools::per_element());
  eventually([&] {
    return std::ranges::any_of(server.actors(), [](const auto& one) { return one.restarts == 1; });
  });
}

BOOST_AUTO_TEST_CASE(an_id_belongs_to_whichever_named_it_last) {
  const auto peer = connect();
  const auto handled = occurrences{};
  server.on_message(end_id, [handled](message /*end*/) { handled.add(); });
  BOOST_TEST(!deliver(peer, end_id, pattern({0, 0})));
  BOOST_TEST(!deliver(peer, data_id, pattern({0, 1})));
  take_until(2);
  subscribe();
  BOOST_TEST(!deliver(peer, end_id, pattern({0, 2})));
  take_until(3);
  BOOST_TEST(seen[peer.info().session_id] == (journal{"connected", "data 1", "end 2"}),
             boost::test_tools::per_element());
  BOOST_TEST(handled.count() == 1U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
