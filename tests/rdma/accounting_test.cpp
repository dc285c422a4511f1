// What many peers take of a NIC. Every call is held to a card's rules by the checking layer.

#include <boost/test/unit_test.hpp>

#include "support/device_features.hpp"
#include "support/node.hpp"
#include "support/strict_verbs.hpp"

namespace weft::test {
namespace {

using strict_verbs::take_census;

runtime_options narrow_on_one_port() {
  auto options = one_port_options();
  options.window_bytes = smallest_window;
  return options;
}

/// Connects whose endpoints all share one NIC at each end.
struct crowd {
  crowd() {
    served.on_message(checked_id, [sum = received](message arrived) {
      sum.with([&](tally& so_far) { so_far.take(arrived.bytes()); });
    });
  }

  /// A few at a time, so that no handshake waits for all the others.
  void grow_to(std::size_t count) {
    while (peers.size() < count) {
      peers.push_back(must(dialling.connect(where)));
      await_link(peers[peers.size() - std::min<std::size_t>(peers.size(), 16)]);
    }
    std::ranges::for_each(peers, [](const endpoint& each) { await_link(each); });
  }

  /// Streams from every endpoint at once, and calls `meanwhile`.
  void stream(
      std::size_t count, const std::vector<std::size_t>& sizes,
      const std::function<void()>& meanwhile = [] {}) {
    auto streams = std::vector<outcome>{};
    for (const auto& each : peers) {
      streams.push_back(start_stream(each, {{streams_made++, 0}, count, sizes}));
    }
    meanwhile();
    std::ranges::for_each(streams, [](const outcome& each) { each.must_succeed(); });
    sent += count * peers.size();
    BOOST_TEST(received.get().messages == sent);
    BOOST_TEST(received.get().fault == "");
  }

  watched<tally> received;
  node server{narrow_on_one_port()};
  node client{narrow_on_one_port()};
  domain served = must(server->open_domain({.name = "crowd", .nic_limit = 1}));
  domain dialling = must(client->open_domain({.name = "crowd", .nic_limit = 1}));
  std::string where = to_string(must(served.listen("127.0.0.1:0")));
  std::vector<endpoint> peers;
  std::uint32_t streams_made = 0;
  std::size_t sent = 0;
};

BOOST_FIXTURE_TEST_SUITE(accounting, crowd)

BOOST_AUTO_TEST_CASE(a_stream_is_inlined_chained_and_seldom_signalled) {
  grow_to(1);
  const auto before = take_census();
  for (std::uint32_t index = 0; index < 100; ++index) {
    BOOST_TEST_REQUIRE(!deliver(peers[0], checked_id, pattern({streams_made, index})));
  }
  ++streams_made;
  sent += 100;
  const auto lone = take_census();
  BOOST_TEST(lone.inlined - before.inlined >= 200U);

  stream(1000, {8000});
  const auto after = take_census();
  BOOST_TEST(2 * (after.posts - lone.posts) < after.requests - lone.requests);
  BOOST_TEST(8 * (after.signalled - before.signalled) < after.requests - before.requests);
}

BOOST_AUTO_TEST_CASE(saturating_peers_share_few_receives_and_dying_ones_overrun_nothing) {
  grow_to(32);
  BOOST_TEST(take_census().connected_pairs == 64U);
  if (ports_have("shared receive queues")) {
    BOOST_TEST(take_census().receives_posted <= 64U * 8);
  }
  stream(30, {8, 9000, 30'000});
  BOOST_TEST(client.count(event_kind::degraded) == 0U);

  stream(12, {8, 30'000, 100 * kib}, [&] {
    for (std::size_t index = 0; index < peers.size(); ++index) {
      received.until([&](const tally& so_far) { return so_far.messages > sent + 4 * index; });
      peers[index].drop_link();
    }
  });
  BOOST_TEST(server.metric("weft_links_lost_total") != 0U);
  BOOST_TEST(take_census().most_sends_outstanding >= 32U);
  BOOST_TEST(strict_verbs::take_violations().empty());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(datagrams, crowd)

BOOST_AUTO_TEST_CASE(a_thousand_endpoints_run_over_one_queue_pair) {
  grow_to(1000);
  stream(3, {8, 2000});
  const auto census = take_census();
  BOOST_TEST(census.datagram_pairs == 2U); // One at each end.
  BOOST_TEST(census.connected_pairs == 0U);
  BOOST_TEST(client.metric("weft_messages_sent_total", {{"transport", "ud"}}) == 3000U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
