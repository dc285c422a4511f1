#include <boost/test/unit_test.hpp>

#include "support/node.hpp"
#include "unit/killing.hpp"

namespace weft::test {
namespace {

runtime_options with_intensity(std::size_t intensity) {
  auto options = test_options();
  options.restart_intensity = intensity;
  return options;
}

/// Kills an actor at each end in turn, each time in the middle of traffic both ways.
void stream_while_killing(std::string_view victim) {
  constexpr std::uint32_t rounds = 8;
  constexpr std::uint32_t batch = 60;
  const auto pair = connected_pair{with_intensity(100)};
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const auto plan = stream_plan{{0, round * batch}, batch, {8, 5000, 200 * kib}};
    // The receivers hold the last of the traffic back, so the kill cannot come too late.
    pause(pair.server, pair.to_client);
    const auto outward = start_stream(pair.to_server, plan);
    const auto inward = start_stream(pair.to_client, plan);
    pair.client.await_messages(round * batch + 1);
    kill_actor(*(round % 2 == 0 ? pair.client : pair.server), victim);
    pair.to_client.resume_delivery();
    pair.client.await(event_kind::resumed, round + 1);
    pair.server.await(event_kind::resumed, round + 1);
    outward.must_succeed();
    inward.must_succeed();
  }
  for (const auto* end : {&pair.client, &pair.server}) {
    BOOST_TEST(end->await_messages(rounds * batch).messages == rounds * batch);
    BOOST_TEST(end->actor_restarts() == rounds / 2);
    BOOST_TEST(end->metric("weft_actor_restarts_total") == rounds / 2);
    BOOST_TEST(end->metric("weft_session_resets_total") == 0U);
  }
}

BOOST_AUTO_TEST_SUITE(actor_loss)

BOOST_AUTO_TEST_CASE(killing_an_endpoint_actor_loses_no_message) {
  stream_while_killing("/endpoint-");
}

BOOST_AUTO_TEST_CASE(killing_a_nic_actor_loses_no_message) {
  stream_while_killing("/nic-");
}

BOOST_FIXTURE_TEST_CASE(a_restarted_acceptor_still_has_its_listeners, connected_pair) {
  kill_actor(*server, "acceptor");
  eventually([&] { return server.actor_restarts() == 1; });
  BOOST_TEST(!deliver(client.connect(server_address), checked_id, pattern({})));
  BOOST_TEST(server.count(event_kind::degraded) == 0U);
}

BOOST_FIXTURE_TEST_CASE(losing_the_endpoint_supervisor_resets_its_sessions, connected_pair) {
  kill_actor(*client, "/endpoints");
  BOOST_TEST(client.await(event_kind::reset).cause.code() == errc::actor_failed);
  to_server.acknowledge_reset();
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
}

BOOST_AUTO_TEST_CASE(escalation_to_the_top_ends_in_an_event_and_completes_what_was_pending) {
  const auto pair = connected_pair{with_intensity(0)};
  const auto failure = watched<error>{};
  pair.client->on_failure([failure](const error& why) { failure.set(why); });
  pause(pair.server, pair.to_client);
  const auto pending = outcome{};
  must(pair.to_server.send(checked_id, pattern({}), pending));

  const auto path = kill_actor(*pair.client, "/endpoints");
  const auto why = failure.until([](const error& held) { return static_cast<bool>(held); });
  BOOST_TEST(mentions(why, "runtime gave up restarting shard-0"));
  BOOST_TEST(mentions(why, path + " was killed"));
  BOOST_TEST(pending.wait().cause() == errc::actor_failed);
  BOOST_TEST(pair.client.await(event_kind::closed).unconfirmed == 1U);
  BOOST_TEST(code_of(pair.client->connect(pair.server_address)) == errc::closed);
  pair.to_client.resume_delivery();
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
