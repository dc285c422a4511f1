#include <algorithm>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Leaves without waiting for messages that it has paused.
runtime_options hasty() {
  auto options = narrow_options();
  options.close_timeout = 20ms;
  return options;
}

/// Sends a message to a paused peer, and returns once the link has carried it.
outcome send_and_see_carried(const connected_pair& pair, std::span<const std::byte> bytes,
                             const operation_options& options = {}) {
  pause(pair.server, pair.to_client);
  auto done = outcome{};
  must(pair.to_server.send(checked_id, bytes, done, options));
  pair.client.on_shard([] {});
  // The confirmation of this one travels behind it.
  BOOST_TEST_REQUIRE(deliver(pair.to_client, spare_id, {}).code() == errc::no_handler);
  return done;
}

} // namespace

BOOST_AUTO_TEST_SUITE(resilience)

BOOST_FIXTURE_TEST_CASE(a_lost_link_is_a_pause_with_a_cause_at_both_ends, connected_pair) {
  const auto before = to_server.info();
  to_server.drop_link();
  for (const auto* side : {&client, &server}) {
    const auto resumed = side->await(event_kind::resumed);
    BOOST_TEST(side->history() == "connected degraded resumed");
    BOOST_TEST(side->await(event_kind::connected).cause.code() == errc::none);
    BOOST_TEST(side->await(event_kind::degraded).cause.code() == errc::link_lost);
    BOOST_TEST(resumed.cause.code() == errc::link_lost);
    await_link(resumed.endpoint);
    BOOST_TEST(resumed.endpoint.info().session_id == before.session_id);
    BOOST_TEST(resumed.endpoint.info().epoch > before.epoch);
    BOOST_TEST(side->actor_restarts() == 0U);
  }
  BOOST_TEST(client.await(event_kind::resumed).pause.count() > 0);
  BOOST_TEST(to_server.info().last_error.code() == errc::link_lost);
}

BOOST_AUTO_TEST_CASE(links_dropped_amid_small_messages_lose_and_repeat_nothing) {
  constexpr auto drops = std::size_t{20};
  constexpr auto stretch = std::size_t{500};
  auto random = seeded_random();
  const auto pair = connected_pair{narrow_options()};
  // Each side in turn drops the link from its handler, with a window of traffic in flight.
  auto turn = std::size_t{0};
  for (const auto* side : {&pair.server, &pair.client}) {
    auto marks = std::vector<std::size_t>{};
    for (auto drop = turn++; drop < drops; drop += 2) {
      marks.push_back(drop * stretch + pick(random, 1, stretch));
    }
    (*side)->on_message(checked_id, [marks, received = side->received()](message arrived) {
      received.with([&](tally& sum) {
        sum.take(arrived.bytes());
        if (std::ranges::binary_search(marks, sum.messages)) {
          arrived.endpoint().drop_link();
        }
      });
    });
  }
  const auto plan = stream_plan{.count = (drops + 1) * stretch, .sizes = {8, 100, 1999, 13}};
  const auto there = start_stream(pair.to_server, plan);
  const auto back = start_stream(pair.to_client, plan);
  there.must_succeed();
  back.must_succeed();

  for (const auto* side : {&pair.server, &pair.client}) {
    BOOST_TEST(side->await_messages(plan.count).messages == plan.count);
    BOOST_TEST(side->count(event_kind::resumed) >= drops / 4); // Two drops can hit one link.
    BOOST_TEST(side->count(event_kind::connected) == 1U);
    BOOST_TEST(side->actor_restarts() == 0U);
  }
}

BOOST_AUTO_TEST_CASE(a_link_dropped_in_the_middle_of_a_large_message_loses_and_repeats_nothing) {
  constexpr auto size = 32 * mib;
  const auto source = pattern({}, size);
  auto target = byte_vector(size);
  // The test turns the receiver itself, so that it can look at the buffer between turns.
  auto options = test_options();
  options.threads = threading::host_turned;
  const auto server = node{options};
  const auto client = node{};
  const auto supplied = occurrences{};
  const auto handled = occurrences{};
  server->on_message(
      spare_id, [handled](message) { handled.add(); },
      [&target, supplied](const endpoint&, std::size_t) {
        supplied.add();
        return receive_buffer{target};
      });
  const auto turn_until = [&](const std::function<bool()>& done) {
    eventually([&] { return server->shard().poll(), done(); });
  };
  const auto to_server = must(client->connect(server.listen()));
  const auto done = outcome{};
  must(to_server.send(spare_id, source, done));

  auto drops = std::size_t{0};
  for (const auto mark : {std::size_t{8}, size / 4}) {
    turn_until([&] { return std::memcmp(&target[mark], &source[mark], 8) == 0; });
    BOOST_TEST_REQUIRE(handled.count() == 0U);
    server.await(event_kind::connected).endpoint.drop_link();
    ++drops;
    turn_until([&] { return server.count(event_kind::resumed) == drops; });
  }
  turn_until([&] { return done.ready(); });

  BOOST_TEST(done.wait().code() == errc::none);
  BOOST_TEST(to_server.info().link == transport_under_test());
  BOOST_TEST((target == source));
  BOOST_TEST(supplied.count() == 1U);
  BOOST_TEST(handled.count() == 1U);
  to_server.close();
  turn_until([&] { return client.count(event_kind::closed) == 1; });
}

BOOST_FIXTURE_TEST_CASE(a_rejection_survives_the_loss_of_its_link, connected_pair) {
  const auto calls = occurrences{};
  server->on_message(spare_id, [calls](message arrived) {
    calls.add();
    arrived.endpoint().drop_link();
    throw std::runtime_error{"rejected"};
  });
  BOOST_TEST(deliver(to_server, spare_id, {}).code() == errc::handler_failed);
  client.await(event_kind::resumed);
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(calls.count() == 1U);
}

BOOST_AUTO_TEST_CASE(messages_sent_before_the_server_exists_arrive_once_it_does) {
  const auto where = vacant_address();
  const auto client = node{};
  const auto peer = must(client->connect(where));
  const auto stream = start_stream(peer, {.count = 30, .sizes = {100, 100 * kib}});
  eventually([&] { return peer.info().last_error.code() == errc::unreachable; });
  BOOST_TEST(peer.info().status == endpoint_status::connecting);

  const auto server = node{};
  BOOST_TEST(server.listen(where) == where);
  stream.must_succeed();
  await_link(peer);
  BOOST_TEST(server.await_messages(30).messages == 30U);
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(a_reset_settles_pending_work_and_refuses_more_until_acknowledged) {
  auto pair = connected_pair{hasty()};
  const auto old_session = pair.to_server.info().session_id;
  const auto carried = send_and_see_carried(pair, pattern({9, 0}));
  pair.server.stop();
  const auto reborn = node{};
  BOOST_TEST(reborn.listen(pair.server_address) == pair.server_address);

  const auto reset = pair.client.await(event_kind::reset);
  BOOST_TEST(
      (reset.cause.code() == errc::peer_shutdown || reset.cause.code() == errc::peer_restarted));
  BOOST_TEST(reset.unconfirmed == 1U);
  BOOST_TEST(carried.wait().code() == errc::outcome_unknown);
  BOOST_TEST(carried.wait().cause() == reset.cause.code());

  pair.client.await(event_kind::connected, 2);
  await_link(pair.to_server);
  BOOST_TEST(pair.to_server.info().session_id != old_session);
  const auto refusal = error_of(pair.to_server.send(checked_id, pattern({})));
  BOOST_TEST(refusal.code() == errc::session_reset);
  BOOST_TEST(refusal.cause() == reset.cause.code());

  pair.to_server.acknowledge_reset();
  BOOST_TEST(deliver(pair.to_server, checked_id, pattern({})).code() == errc::none);
  BOOST_TEST(reborn.await_messages(1).messages == 1U); // Nothing from the old session.
}

BOOST_AUTO_TEST_CASE(continue_after_reset_accepts_new_work_at_once) {
  auto pair = connected_pair{test_options(), {.continue_after_reset = true}};
  pair.server.stop();
  BOOST_TEST(pair.client.await(event_kind::reset).cause.code() == errc::peer_shutdown);
  const auto done = outcome{};
  must(pair.to_server.send(checked_id, pattern({}), done));

  const auto reborn = node{};
  BOOST_TEST(reborn.listen(pair.server_address) == pair.server_address);
  BOOST_TEST(done.wait().code() == errc::none);
  BOOST_TEST(reborn.await_messages(1).messages == 1U);
}

BOOST_AUTO_TEST_CASE(a_message_that_no_link_carried_ends_as_not_sent_and_never_arrives) {
  const auto where = vacant_address();
  const auto client = node{};
  const auto peer = must(client->connect(where));
  auto stop = std::stop_source{};
  const auto large = pattern({8, 8}, mib);
  const auto expired = outcome{};
  const auto cancelled = outcome{};
  must(peer.send(checked_id, pattern({0, 0})));
  must(peer.send(checked_id, pattern({9, 9}), expired, {.timeout = 10ms}));
  must(peer.send(checked_id, large, cancelled, {.stop = stop.get_token()}));
  must(peer.send(checked_id, pattern({0, 1})));

  BOOST_TEST(expired.wait().code() == errc::not_sent);
  BOOST_TEST(expired.wait().cause() == errc::timed_out);
  BOOST_TEST(!cancelled.ready());
  stop.request_stop();
  BOOST_TEST(cancelled.wait().code() == errc::not_sent);
  BOOST_TEST(cancelled.wait().cause() == errc::cancelled);

  const auto server = node{};
  BOOST_TEST(server.listen(where) == where);
  flush(peer);
  await_link(peer);
  BOOST_TEST(server.await_messages(2).messages == 2U);
}

BOOST_FIXTURE_TEST_CASE(a_message_that_a_link_carried_ends_as_outcome_unknown, connected_pair) {
  auto stop = std::stop_source{};
  const auto cancelled = send_and_see_carried(*this, pattern({1, 0}), {.stop = stop.get_token()});
  stop.request_stop();
  BOOST_TEST(cancelled.wait().code() == errc::outcome_unknown);
  BOOST_TEST(cancelled.wait().cause() == errc::cancelled);
  const auto expired = send_and_see_carried(*this, pattern({2, 0}), {.timeout = stretched(100ms)});
  BOOST_TEST(expired.wait().code() == errc::outcome_unknown);
  BOOST_TEST(expired.wait().cause() == errc::timed_out);

  // The gaps that they leave have to survive a replay.
  to_server.drop_link();
  client.await(event_kind::resumed);
  to_client.resume_delivery();
  BOOST_TEST(deliver(to_server, checked_id, pattern({3, 0})).code() == errc::none);
  BOOST_TEST(server.await_messages(1).next_index.contains(3));
  BOOST_TEST(client.count(event_kind::reset) == 0U);
}

BOOST_FIXTURE_TEST_CASE(a_deadline_or_a_stop_after_the_completion_changes_nothing, connected_pair) {
  auto stop = std::stop_source{};
  const auto done = outcome{};
  must(to_server.send(checked_id, pattern({0, 0}), done,
                      {.timeout = 1h, .stop = stop.get_token(), .reset_on_gap = true}));
  BOOST_TEST(done.wait().code() == errc::none);
  stop.request_stop();
  BOOST_TEST(deliver(to_server, checked_id, pattern({0, 1})).code() == errc::none);
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(waiting_for_room_or_for_a_flush_can_time_out_or_be_cancelled) {
  const auto pair = connected_pair{narrow_options()};
  pause(pair.server, pair.to_client);
  const auto accepted = fill_window(pair.to_server, {}, 16 * kib);
  auto stop = std::stop_source{};
  const auto room = outcome{};
  const auto flushed = outcome{};
  must(pair.to_server.when_writable(room, {.stop = stop.get_token()}));
  must(pair.to_server.flush({.timeout = 10ms}).then(flushed));
  BOOST_TEST(flushed.wait().code() == errc::timed_out);
  stop.request_stop();
  BOOST_TEST(room.wait().code() == errc::cancelled);

  pair.to_client.resume_delivery();
  BOOST_TEST(pair.server.await_messages(accepted).messages == accepted);
}

BOOST_FIXTURE_TEST_CASE(reset_on_gap_ends_the_session_rather_than_deliver_a_later_message,
                        connected_pair) {
  auto stop = std::stop_source{};
  const auto large = pattern({0, 0}, mib);
  const auto gap =
      send_and_see_carried(*this, large, {.stop = stop.get_token(), .reset_on_gap = true});
  const auto later = outcome{};
  must(to_server.send(checked_id, pattern({0, 1}), later));
  stop.request_stop();

  BOOST_TEST(gap.wait().cause() == errc::cancelled);
  BOOST_TEST(later.wait().code() != errc::none);
  client.await(event_kind::reset);
  BOOST_TEST(code_of(to_server.send(checked_id, {})) == errc::session_reset);
  to_client.resume_delivery();
  server.await(event_kind::closed, 1, to_client);
  BOOST_TEST(server.received().get().fault == "");
}

BOOST_FIXTURE_TEST_CASE(a_drain_flushes_refuses_new_work_and_sends_diallers_elsewhere,
                        connected_pair) {
  pause(client, to_server);
  for (auto index = std::uint32_t{0}; index < 10; ++index) {
    must(to_client.send(checked_id, pattern({0, index}, index == 5 ? 100 * kib : 100)));
  }
  const auto drained = outcome{};
  server->drain(patience(), drained);
  BOOST_TEST(code_of(server->connect(server_address)) == errc::closed);
  const auto latecomer = must(client->connect(server_address));
  eventually([&] { return static_cast<bool>(latecomer.info().last_error); });
  BOOST_TEST(code_of(to_client.send(checked_id, {})) == errc::closed);
  BOOST_TEST(!drained.ready());

  to_server.resume_delivery();
  BOOST_TEST(drained.wait().code() == errc::none);
  BOOST_TEST(client.await_messages(0).messages == 10U);
  BOOST_TEST(client.await(event_kind::reset).cause.code() == errc::peer_shutdown);
  BOOST_TEST(server.history() == "connected closed");

  server.stop();
  const auto successor = node{};
  BOOST_TEST(successor.listen(server_address) == server_address);
  await_link(to_server);
  await_link(latecomer);
}

BOOST_FIXTURE_TEST_CASE(a_drain_that_a_peer_holds_up_ends_by_its_deadline, connected_pair) {
  const auto stuck = send_and_see_carried(*this, pattern({}));
  const auto drained = outcome{};
  client->drain(20ms, drained);
  BOOST_TEST(drained.wait().code() == errc::timed_out);
  BOOST_TEST(stuck.wait().code() == errc::outcome_unknown);
  BOOST_TEST(to_server.info().status == endpoint_status::closed);
  to_client.resume_delivery();
}

BOOST_AUTO_TEST_SUITE_END()
