#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"
#include "transport/protocol/peer_clock.hpp"

namespace weft::test {
namespace {

constexpr auto key_one = "0123456789abcdef0123456789abcdef";
constexpr auto key_two = "fedcba9876543210fedcba9876543210";

runtime_options with_key(const char* key) {
  auto options = test_options();
  options.domain.auth_key = key;
  return options;
}

BOOST_AUTO_TEST_SUITE(failing_fast)

BOOST_AUTO_TEST_CASE(a_client_learns_at_once_that_its_server_is_draining) {
  const auto server = node{};
  const auto client = node{};
  const auto held = held_requests{*server};
  const auto told = watched<std::string>{};
  const auto on_event = [told](const endpoint_event& event) {
    told.with([&](auto& all) { all += std::string{to_string(event.kind)} + " "; });
  };
  const auto peer =
      must(client->connect(server.listen(), {.continue_after_reset = true, .on_event = on_event}));
  const auto slow = started{peer.call(raw_id, {})};
  const auto kept = held.await();
  const auto drained = outcome{};
  server->drain(patience(), drained);
  told.until([](const auto& all) { return all == "connected draining "; });
  BOOST_TEST(peer.info().status == endpoint_status::draining);
  BOOST_TEST(client.metric("weft_endpoints", {{"status", "draining"}}) == 1U);
  const auto refusal = error_of(peer.call(raw_id, {}, {.fail_fast = true}).wait());
  BOOST_TEST(refusal.code() == errc::not_sent);
  BOOST_TEST(refusal.cause() == errc::peer_shutdown);

  peer.drop_link();
  told.until([](const auto& all) { return all.ends_with("degraded resumed draining "); });
  kept->reply({});
  must(slow.wait());
  drained.must_succeed();
  BOOST_TEST(client.history().empty());
}

BOOST_AUTO_TEST_CASE(a_call_that_fails_fast_waits_for_the_first_dial_alone) {
  const auto server = node{};
  const auto client = node{};
  server->on_call(raw_id, [](request asked) { asked.reply({}); });
  must(must(client->connect(server.listen())).call(raw_id, {}, {.fail_fast = true}).wait());

  const auto address = vacant_address();
  const auto absent = must(client->connect(address));
  const auto patient = started{absent.call(raw_id, {})};
  for (int round = 0; round < 2; ++round) {
    const auto why = error_of(absent.call(raw_id, {}, {.fail_fast = true}).wait());
    BOOST_TEST(why.code() == errc::not_sent);
    BOOST_TEST(why.cause() == errc::unreachable);
  }
  BOOST_TEST(code_of(absent.send(spare_id, {}, {}, {.fail_fast = true})) == errc::not_sent);
  std::ignore = server.listen(address);
  must(patient.wait());
  server.on_shard([] {}); // A call is counted after its reply has gone.
  BOOST_TEST(server.metric("weft_calls_served_total") == 2U);
}

BOOST_AUTO_TEST_CASE(each_endpoint_may_have_time_outs_of_its_own) {
  auto patient = test_options();
  patient.link_timeout = patient.session_timeout = 1h;
  const auto client = node{patient};
  const auto usual = must(client->connect(vacant_address()));
  const auto hurried = must(client->connect(vacant_address(), {.timeouts = {.session = 20ms}}));
  BOOST_TEST(client.await(event_kind::reset, 1, hurried).cause.code() == errc::timed_out);
  BOOST_TEST(client.count(event_kind::reset, usual) == 0U);
  must(usual.set_timeouts({.session = 1ms}));
  client.await(event_kind::reset, 1, usual);
  BOOST_TEST(code_of(usual.set_timeouts({.link = 0s})) == errc::invalid_argument);
  BOOST_TEST(code_of(client->connect("127.0.0.1:1", {.timeouts = {.close = -1s}})) ==
             errc::invalid_argument);

  auto unturned = stalled_client{};
  unturned.server.forget();
  must(unturned.to_slow.set_timeouts({.link = 40ms, .session = 80ms}));
  BOOST_TEST(mentions(unturned.server.await(event_kind::degraded).cause, "for 0.04 s"));
  BOOST_TEST(mentions(unturned.server.await(event_kind::closed).cause, "for 0.08 s"));
}

BOOST_AUTO_TEST_CASE(a_dial_may_go_on_after_a_refused_key_and_status_names_the_keys) {
  const auto server = node{with_key(key_one)};
  const auto client = node{with_key(key_two)};
  const auto address = server.listen();
  const auto gives_up = must(client->connect(address));
  const auto goes_on = must(client->connect(address, {.keep_dialling = true}));
  client.await(event_kind::closed, 1, gives_up);
  before_long([&] { return client.metric("weft_refused_dials_total") >= 8; });

  const auto near = must(query_status(client.listen(), with_key(key_two)));
  const auto far = must(query_status(address, with_key(key_one)));
  BOOST_TEST_REQUIRE(near.peers.size() == 1U);
  const auto& waiting = near.peers.front();
  BOOST_TEST(waiting.status == endpoint_status::connecting);
  BOOST_TEST(waiting.dialled.value());
  BOOST_TEST((waiting.last_error_age.value() < patience()));
  BOOST_TEST(mentions(waiting.last_error, "whose fingerprint is " + near.key_fingerprints.at(0)));
  BOOST_TEST(!mentions(waiting.last_error, "SSL"));
  BOOST_TEST(mentions(near.refused_dials.last_error, address));
  BOOST_TEST(mentions(far.refused_peers.last_error,
                      "whose fingerprint is " + near.key_fingerprints.at(0) +
                          ", and this node has " + far.key_fingerprints.at(0)));
  BOOST_TEST(client.metric("weft_authentication_failing", {{"role", "dialler"}}) == 1U);
  BOOST_TEST(server.metric("weft_authentication_failing", {{"role", "acceptor"}}) == 1U);

  must(client->reload_credentials(key_one));
  await_link(goes_on);
  BOOST_TEST(!server.await(event_kind::connected).endpoint.info().dialled.value());
}

BOOST_FIXTURE_TEST_CASE(a_deadline_counts_the_time_that_its_call_has_waited, connected_pair) {
  const auto held = held_requests{*server};
  pause(server, to_client);
  const auto before = std::chrono::steady_clock::now();
  const auto waiting = started{to_server.call(raw_id, {}, {.timeout = 1h})};
  const auto endless = started{to_server.call(raw_id, {}, {.timeout = duration::max()})};
  must(sleep_for(*client, stretched(300ms)).wait());
  to_client.resume_delivery();
  const auto deadline = held.await()->deadline().value();
  BOOST_TEST((deadline >= before + 1h));
  BOOST_TEST((deadline < before + 1h + stretched(300ms)));
  BOOST_TEST((held.await(2)->deadline().value() > before + 1000h));
  held.kept.set({});
}

BOOST_AUTO_TEST_CASE(a_peers_deadline_never_comes_out_early_whatever_the_delays_and_the_drift) {
  auto random = seeded_random();
  for (const double rate : {0.9995, 1.0, 1.0005}) {
    const auto offset = random();
    const auto reading = [&](duration since) {
      return offset + static_cast<std::uint64_t>(static_cast<double>(since.count()) * rate);
    };
    auto clock = detail::peer_clock{};
    auto now = duration{1s};
    clock.begin(reading(0s), detail::time_point{now});
    for (int step = 0; step < 1000; ++step) {
      const auto delay = step % 2 == 0 ? duration{1ms} : duration{pick(random, 0, 1000) * 1ms};
      now += 1s;
      clock.note(reading(now - delay), detail::time_point{now});
      const auto left = clock.time_left(reading(now), detail::time_point{now});
      BOOST_TEST_REQUIRE((left >= 0s && left < 5ms));
    }
  }
}

BOOST_FIXTURE_TEST_CASE(a_hold_lets_its_operations_through_a_close_which_waits_for_it,
                        connected_pair) {
  auto held = must(to_server.hold_open());
  const auto drained = outcome{};
  server->drain(patience(), drained);
  eventually([&] { return code_of(to_server.call(raw_id, {}).wait()) == errc::peer_shutdown; });
  BOOST_TEST(code_of(to_server.hold_open()) == errc::peer_shutdown);
  must(held.deliver(checked_id, pattern({})).wait());
  BOOST_TEST(!drained.ready());
  held = {};
  drained.must_succeed();
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
