#include <algorithm>
#include <deque>
#include <limits>
#include <set>

#include <boost/test/unit_test.hpp>

#include "stress/process.hpp"
#include "support/host_loop.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr auto endless = std::size_t{std::numeric_limits<std::uint32_t>::max()};
const auto mixed_sizes = std::vector<std::size_t>{8, 60 * kib, 300, 200 * kib, 5 * kib};

runtime_options with_timeouts(duration link, duration session) {
  auto options = narrow_options();
  options.link_timeout = stretched(link);
  options.session_timeout = stretched(session);
  return options;
}

std::uint32_t received_on(const node& receiver, std::uint32_t stream) {
  return receiver.received().with([=](tally& sum) { return sum.next_index[stream]; });
}

/// Sends with completions until the peer is out of credit.
std::vector<outcome> send_until_blocked(const endpoint& peer, std::span<const std::byte> bytes) {
  auto accepted = std::vector<outcome>{};
  for (auto next = outcome{}; peer.send(spare_id, bytes, next); next = {}) {
    accepted.push_back(next);
  }
  return accepted;
}

} // namespace

BOOST_AUTO_TEST_SUITE(peers)

BOOST_AUTO_TEST_CASE(killed_peers_end_each_operation_once_tear_no_frame_and_spare_the_others) {
  constexpr auto victim_count = std::uint32_t{4};
  constexpr auto peer_count = std::uint32_t{10};
  auto random = seeded_random();
  // All are saturated both ways on one shard, so that on verbs the dying queue pairs flush into a
  // completion queue that the living ones keep busy.
  const auto hub = node{with_timeouts(2s, 1s)};
  auto processes = std::deque<peer_process>{};
  for (auto index = std::uint32_t{0}; index < peer_count; ++index) {
    processes.emplace_back(index % 2 == 0 ? whereabouts::remote : whereabouts::local);
  }
  auto peers = std::vector<endpoint>{};
  for (auto& process : processes) {
    std::ignore = process.address();
  }
  for (auto& process : processes) {
    peers.push_back(hub.connect(process.address()));
  }
  auto streams = std::vector<outcome>{};
  for (auto index = std::uint32_t{0}; index < peer_count; ++index) {
    order_stream(peers[index], {{index, 0}, endless, mixed_sizes});
    streams.push_back(start_stream(peers[index], {{}, endless, mixed_sizes}));
  }

  for (auto index = std::uint32_t{0}; index < victim_count; ++index) {
    const auto mark = received_on(hub, index) + pick(random, 1, 10);
    eventually([&] { return received_on(hub, index) >= mark; });
    dawdle(pick(random, 0, 2000) * 1us);
    processes[index].kill();
  }
  for (auto index = std::uint32_t{0}; index < victim_count; ++index) {
    BOOST_TEST(hub.await(event_kind::reset, 1, peers[index]).cause.code() ==
               (index % 2 == 0 ? errc::timed_out : errc::peer_restarted));
    BOOST_TEST(streams[index].wait().code() == errc::session_reset);
  }
  for (auto index = victim_count; index < peer_count; ++index) {
    const auto mark = received_on(hub, index) + 10;
    eventually([&] { return received_on(hub, index) >= mark; });
    BOOST_TEST(!streams[index].ready());
    BOOST_TEST(hub.count(event_kind::degraded, peers[index]) == 0U);
  }
  BOOST_TEST(hub.received().get().fault == "");
  BOOST_TEST(hub.actor_restarts() == 0U);
  for (const auto& peer : peers) {
    peer.close(0s);
  }
}

BOOST_AUTO_TEST_CASE(a_peer_killed_halfway_through_writing_a_frame_delivers_none_of_it) {
  const auto client = node{with_timeouts(2s, 300ms)};
  auto process = peer_process{whereabouts::remote};
  const auto peer = client.connect(process.address());
  order_stream(peer, {{1, 0}, 3, {kib}});
  client.await_messages(3);

  order(peer, orders::die_packing, {32 * kib});
  process.await_death();
  BOOST_TEST(client.await(event_kind::reset).cause.code() == errc::timed_out);
  BOOST_TEST(client.await_messages(3).messages == 3U);
  BOOST_TEST(client.history() == "connected degraded reset");
}

BOOST_AUTO_TEST_CASE(after_a_kill_carried_messages_are_unknown_and_queued_ones_are_not_sent) {
  const auto client = node{with_timeouts(2s, 1h)};
  auto process = peer_process{whereabouts::remote};
  const auto peer = client.connect(process.address());
  order(peer, orders::pause);
  flush(peer);
  const auto carried = outcome{};
  client.on_shard([&] { must(peer.send(spare_id, {}, carried)); });
  client.on_shard([] {});
  process.kill();
  BOOST_TEST(client.await(event_kind::degraded).cause.code() == errc::link_lost);
  BOOST_TEST(peer.info().status == endpoint_status::degraded);

  auto queued = std::vector<outcome>{};
  const auto room = outcome{};
  const auto flushed = outcome{};
  client.on_shard([&] {
    queued = send_until_blocked(peer, pattern({}, 4 * kib));
    must(peer.when_writable(room));
    must(peer.flush().then(flushed));
  });
  BOOST_TEST_REQUIRE(!queued.empty());
  auto reborn = peer_process{process.address()};

  const auto reset = client.await(event_kind::reset);
  BOOST_TEST(reset.cause.code() == errc::peer_restarted);
  BOOST_TEST(reset.unconfirmed == queued.size() + 1);
  BOOST_TEST(carried.wait().code() == errc::outcome_unknown);
  BOOST_TEST(carried.wait().cause() == errc::peer_restarted);
  for (const auto& one : queued) {
    BOOST_TEST(one.wait().code() == errc::not_sent);
    BOOST_TEST(one.wait().cause() == errc::peer_restarted);
  }
  BOOST_TEST(room.wait().code() == errc::session_reset);
  eventually([&] { return flushed.ready(); });
}

BOOST_AUTO_TEST_CASE(heartbeats_notice_a_frozen_peer_and_its_thaw_loses_nothing) {
  const auto plan = stream_plan{.count = 200, .sizes = mixed_sizes};
  const auto client = node{with_timeouts(400ms, 1h)};
  auto process = peer_process{};
  const auto peer = client.connect(process.address());
  pause(client, peer);
  order_stream(peer, plan);
  flush(peer);

  process.freeze();
  peer.resume_delivery();
  const auto stream = start_stream(peer, plan);
  BOOST_TEST(client.await(event_kind::degraded).cause.code() == errc::link_lost);
  BOOST_TEST(!stream.ready());

  process.thaw();
  stream.must_succeed();
  await_link(peer);
  BOOST_TEST(client.await_messages(plan.count).messages == plan.count);
  BOOST_TEST(peer_confirms(peer, plan.count));
  BOOST_TEST(client.count(event_kind::reset) == 0U);
  process.stop();
}

BOOST_AUTO_TEST_CASE(an_idle_frozen_peer_is_noticed_while_the_host_sleeps_on_the_descriptor) {
  auto options = with_timeouts(300ms, 450ms);
  options.threads = threading::host_turned;
  const auto client = node{options};
  auto loop = host_loop{client->shard()};
  auto process = peer_process{};
  const auto peer = must(client->connect(process.address()));
  loop.run_until([&] { return client.count(event_kind::connected) == 1; });
  await_link(peer);

  process.freeze();
  const auto sleeps_before = loop.sleeps();
  loop.run_until([&] { return client.count(event_kind::reset) == 1; });
  BOOST_TEST(loop.sleeps() > sleeps_before);
  BOOST_TEST(client.history() == "connected degraded reset");
  BOOST_TEST(client.await(event_kind::reset).cause.code() == errc::timed_out);
}

BOOST_AUTO_TEST_CASE(one_frozen_receiver_of_three_does_not_hold_up_the_others) {
  const auto plan = stream_plan{.count = 200, .sizes = mixed_sizes};
  const auto sender = node{with_timeouts(1h, 3h)}; // It never gives up on the frozen one.
  auto processes = std::deque<peer_process>(3);
  auto peers = std::vector<endpoint>{};
  for (auto& process : processes) {
    peers.push_back(sender.connect(process.address()));
  }
  processes[0].freeze();
  const auto held_up = start_stream(peers[0], plan);
  for (const auto& peer : {peers[1], peers[2]}) {
    start_stream(peer, plan).must_succeed();
    BOOST_TEST(peer_confirms(peer, plan.count));
  }
  BOOST_TEST(!held_up.ready());

  processes[0].thaw();
  held_up.must_succeed();
  BOOST_TEST(peer_confirms(peers[0], plan.count));
}

BOOST_AUTO_TEST_CASE(a_client_that_starts_first_finds_its_server_after_each_of_50_restarts) {
  const auto restarts = std::max<std::size_t>(scaled(50), 8);
  const auto where = vacant_address();
  const auto client = node{};
  const auto peer = must(client->connect(where));
  eventually([&] { return peer.info().last_error.code() == errc::unreachable; });

  auto incarnations = std::set<std::uint64_t>{};
  auto cause = errc::none;
  for (auto life = std::size_t{0}; life <= restarts; ++life) {
    auto server = peer_process{where};
    client.await(event_kind::connected, life + 1);
    await_link(peer);
    incarnations.insert(peer.info().peer_incarnation);
    if (life > 0) {
      BOOST_TEST(client.await(event_kind::reset, life).cause.code() == cause);
      BOOST_TEST(code_of(peer.send(checked_id, {})) == errc::session_reset);
      peer.acknowledge_reset();
    }
    must(peer.send(checked_id, pattern({})));
    BOOST_TEST(peer_confirms(peer, 1));
    BOOST_TEST(client.count(event_kind::reset) == life);

    if (life % 5 == 0) {
      server.stop();
      cause = errc::peer_shutdown;
    } else {
      server.kill();
      cause = errc::peer_restarted;
    }
  }
  BOOST_TEST(incarnations.size() == restarts + 1);
  BOOST_TEST(client.actor_restarts() == 0U);
}

BOOST_AUTO_TEST_CASE(both_sides_dial_at_once_a_thousand_times_and_share_one_session_each_time) {
  const auto rounds = scaled(1000);
  auto random = seeded_random();
  const auto here = node{narrow_options()};
  const auto heard = watched<std::vector<endpoint>>{};
  here->on_message(spare_id, [heard](message arrived) {
    heard.with([&](auto& all) { all.push_back(arrived.endpoint()); });
  });
  const auto port = must(here->listen("127.0.0.1:0")).port;
  auto process = peer_process{};
  const auto control = here.connect(process.address());

  for (auto round = std::size_t{0}; round < rounds; ++round) {
    BOOST_TEST_INFO_SCOPE("round " << round);
    order(control, orders::dial, {port, pick(random, 0, 300'000), round});
    dawdle(pick(random, 0, 400'000) * 1ns);
    const auto ours = must(here->connect(process.address(), {.channel = orders::channel}));
    BOOST_TEST_REQUIRE(!deliver(ours, checked_id, pattern({0, static_cast<std::uint32_t>(round)})));
    const auto theirs = heard.until([](const auto& all) { return !all.empty(); });
    BOOST_TEST_REQUIRE((theirs == std::vector{ours}));
    BOOST_TEST_REQUIRE(ours.info().connection_id == round);
    BOOST_TEST_REQUIRE(ours.info().link == transport_under_test());
    heard.set({});
    ours.close();
  }
  here.await(event_kind::closed, rounds);
  BOOST_TEST(peer_confirms(control, rounds));
  BOOST_TEST(here.count(event_kind::reset) == 0U);
  BOOST_TEST(here.count(event_kind::degraded) == 0U);
  eventually([&] { return here.endpoint_actors() == 1; });
  process.stop();
}

BOOST_AUTO_TEST_SUITE_END()
