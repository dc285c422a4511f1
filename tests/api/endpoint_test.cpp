#include <array>
#include <stdexcept>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

runtime_options named(const std::string& name) {
  auto options = test_options();
  options.name = name;
  return options;
}

void check_says_closed(const endpoint& peer) {
  const auto never = outcome{};
  BOOST_TEST(peer.info().status == endpoint_status::closed);
  BOOST_TEST(code_of(peer.send(checked_id, {})) == errc::closed);
  BOOST_TEST(code_of(peer.send(checked_id, {}, never)) == errc::closed);
  BOOST_TEST(code_of(peer.flush().then(never)) == errc::closed);
  peer.pause_delivery();
  peer.resume_delivery();
  peer.acknowledge_reset();
  peer.drop_link();
  peer.close();
  BOOST_TEST(!never.ready());
}

} // namespace

BOOST_AUTO_TEST_SUITE(endpoints)

BOOST_AUTO_TEST_CASE(a_message_tells_who_spoke) {
  const auto server = node{named("store-0")};
  const auto client = node{named("store-1")};
  auto hosts_value = 0;
  server->on_accept([&](const endpoint& peer) {
    peer.set_context(&hosts_value);
    return true;
  });
  const auto speaker = watched<endpoint>{};
  server->on_message(spare_id, [speaker](message arrived) { speaker.set(arrived.endpoint()); });
  const auto where = server.listen();
  const auto to_server = client.connect(where);
  BOOST_TEST_REQUIRE(!deliver(to_server, spare_id, {}));

  const auto dialled = to_server.info();
  const auto accepted = speaker.get().info();
  BOOST_TEST(dialled.peer_name == "store-0");
  BOOST_TEST(to_string(dialled.peer_address) == where);
  BOOST_TEST(accepted.peer_name == "store-1");
  BOOST_TEST(accepted.peer_address.host == "127.0.0.1");
  BOOST_TEST(accepted.link == transport_under_test());
  BOOST_TEST(accepted.session_id == dialled.session_id);
  BOOST_TEST(accepted.peer_incarnation != dialled.peer_incarnation);
  BOOST_TEST(speaker.get().context() == &hosts_value);
  BOOST_TEST(to_server.context() == nullptr);
}

BOOST_AUTO_TEST_CASE(a_send_from_the_connected_event_is_accepted) {
  const auto server = node{};
  const auto client = node{};
  const auto answers = watched<std::vector<errc>>{};
  const auto greet = [answers](const endpoint_event& event) {
    if (event.kind == event_kind::connected) {
      const auto sent = event.endpoint.send(checked_id, pattern({}));
      answers.with([&](auto& all) { all.push_back(code_of(sent)); });
    }
  };
  server->on_event(greet);
  client->on_event(greet);
  const auto peer = must(client->connect(server.listen()));
  for (const auto code : answers.until([](const auto& all) { return all.size() == 2; })) {
    BOOST_TEST_REQUIRE(code == errc::none);
  }
  BOOST_TEST(server.await_messages(1).messages == 1U);
  BOOST_TEST(client.await_messages(1).messages == 1U);
}

BOOST_FIXTURE_TEST_CASE(a_callback_never_runs_inside_the_call_that_was_given_it, connected_pair) {
  const auto done = std::array<outcome, 5>{};
  auto cancelled = std::stop_source{};
  cancelled.request_stop();
  auto any_ran = true;
  client.on_shard([&] {
    // Each of these could be settled on the spot.
    must(to_server.flush().then(done[0]));
    must(to_server.when_writable(done[1]));
    must(to_server.send(spare_id, {}, done[2], {.timeout = 0s}));
    must(to_server.send(spare_id, {}, done[3], {.stop = cancelled.get_token()}));
    auto stop = std::stop_source{};
    must(to_server.send(spare_id, {}, done[4], {.stop = stop.get_token()}));
    stop.request_stop();
    to_server.drop_link();
    to_server.close(0s);
    any_ran = std::ranges::any_of(done, &outcome::ready) || client.events().size() > 1;
  });
  BOOST_TEST(!any_ran);
  eventually([&] { return std::ranges::all_of(done, &outcome::ready); });
}

BOOST_FIXTURE_TEST_CASE(a_handler_that_throws_has_had_its_delivery_and_nothing_restarts,
                        connected_pair) {
  const auto calls = occurrences{};
  server->on_message(spare_id, [calls](message) {
    calls.add();
    throw std::runtime_error{"no such block"};
  });
  BOOST_TEST(deliver(to_server, spare_id, {}).code() == errc::handler_failed);
  BOOST_TEST(deliver(to_server, spare_id, pattern({}, mib)).code() == errc::handler_failed);
  must(to_server.send(spare_id, {}));

  const auto here = client.await(event_kind::send_failed);
  const auto there = server.await(event_kind::delivery_failed, 3);
  BOOST_TEST(here.cause.code() == errc::handler_failed);
  BOOST_TEST(here.id == spare_id);
  BOOST_TEST(there.cause.code() == errc::handler_failed);
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(calls.count() == 3U);
  BOOST_TEST(server.actor_restarts() == 0U);
  BOOST_TEST(client.history() == "connected send_failed");
}

BOOST_FIXTURE_TEST_CASE(what_a_completion_or_an_event_handler_throws_is_dropped, connected_pair) {
  const auto thrown = occurrences{};
  const auto misbehave = [thrown](const auto&) {
    thrown.add();
    throw std::runtime_error{"the host's mistake"};
  };
  client->on_event(misbehave);
  must(to_server.send(checked_id, pattern({0, 0}), misbehave));
  must(to_server.send(spare_id, {}));
  thrown.reach(2);
  BOOST_TEST(!deliver(to_server, checked_id, pattern({0, 1})));
  BOOST_TEST(client.actor_restarts() == 0U);
}

BOOST_FIXTURE_TEST_CASE(a_packer_that_throws_sends_nothing, connected_pair) {
  const auto never = outcome{};
  const auto passes_through = [&](std::size_t size) {
    try {
      const auto give_up = [](std::span<std::byte>) { throw std::domain_error{"half packed"}; };
      std::ignore = to_server.send_packed(checked_id, size, give_up, never);
    } catch (const std::domain_error&) {
      return true;
    }
    return false;
  };
  auto on_the_shard = false;
  client.on_shard([&] { on_the_shard = passes_through(100) && passes_through(mib); });
  BOOST_TEST(on_the_shard);
  BOOST_TEST(passes_through(100));
  BOOST_TEST(passes_through(mib));

  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(server.await_messages(1).messages == 1U);
  BOOST_TEST(!never.ready());
}

BOOST_AUTO_TEST_CASE(on_accept_refuses_a_peer_before_any_delivery) {
  const auto server = node{};
  server->on_accept([](const endpoint& peer) {
    if (peer.info().peer_name == "thrower") {
      throw std::runtime_error{"not on the list"};
    }
    return peer.info().peer_name == "friend";
  });
  const auto where = server.listen();

  for (const auto* name : {"stranger", "thrower"}) {
    const auto client = node{named(name)};
    const auto done = outcome{};
    client.on_shard(
        [&] { must(must(client->connect(where)).send(checked_id, pattern({}), done)); });
    BOOST_TEST(done.wait().code() == errc::not_sent);
    BOOST_TEST(done.wait().cause() == errc::refused);
    BOOST_TEST(client.count(event_kind::connected) == 0U);
  }
  BOOST_TEST(server.history() == "");

  const auto client = node{named("friend")};
  BOOST_TEST(!deliver(client.connect(where), checked_id, pattern({})));
  BOOST_TEST(server.await_messages(1).messages == 1U);
}

BOOST_AUTO_TEST_CASE(domains_keep_handlers_and_peers_apart) {
  const auto server = node{};
  const auto client = node{};
  const auto served = must(server->open_domain({.name = "storage"}));
  const auto dialling = must(client->open_domain({.name = "storage"}));
  const auto handled = occurrences{};
  served.on_message(spare_id, [handled](message) { handled.add(); });
  const auto where = to_string(must(served.listen("127.0.0.1:0")));

  const auto inside = must(dialling.connect(where));
  await_link(inside);
  BOOST_TEST(deliver(inside, spare_id, pattern({}, mib)).code() == errc::none);
  BOOST_TEST(deliver(inside, checked_id, pattern({})).code() == errc::no_handler);
  BOOST_TEST(server.history() == "");
  BOOST_TEST(deliver(client.connect(server.listen()), spare_id, {}).code() == errc::no_handler);

  const auto outside = must(client->connect(where));
  eventually([&] { return static_cast<bool>(outside.info().last_error); });
  BOOST_TEST(outside.info().last_error.code() == errc::incompatible_peer);
  BOOST_TEST(handled.count() == 1U);
}

BOOST_FIXTURE_TEST_CASE(an_orderly_close_delivers_what_both_sides_have_sent, connected_pair) {
  pause(server, to_client);
  pause(client, to_server);
  for (const auto* sender : {&to_server, &to_client}) {
    for (auto index = std::uint32_t{0}; index < 20; ++index) {
      must(sender->send(checked_id, pattern({0, index}, index == 10 ? 100 * kib : 100)));
    }
  }
  to_server.close(patience());
  BOOST_TEST(code_of(to_server.send(checked_id, {})) == errc::closed);
  to_client.resume_delivery();
  to_server.resume_delivery();

  const auto here = client.await(event_kind::closed);
  const auto there = server.await(event_kind::closed);
  BOOST_TEST(here.cause.code() == errc::closed);
  BOOST_TEST(there.cause.code() == errc::peer_closed);
  BOOST_TEST(here.unconfirmed + there.unconfirmed == 0U);
  for (const auto* side : {&server, &client}) {
    BOOST_TEST(side->await_messages(0).messages == 20U);
    BOOST_TEST(side->history() == "connected closed");
  }
  check_says_closed(to_server);
}

BOOST_FIXTURE_TEST_CASE(a_close_by_the_accepting_side_ends_the_dialler_too, connected_pair) {
  server->on_message(spare_id, [](message arrived) { arrived.endpoint().close(); });
  BOOST_TEST(deliver(to_server, spare_id, {}).code() == errc::none);
  BOOST_TEST(client.await(event_kind::closed).cause.code() == errc::peer_closed);
  BOOST_TEST(server.await(event_kind::closed).cause.code() == errc::closed);
  BOOST_TEST(to_server.info().status == endpoint_status::closed);
}

BOOST_FIXTURE_TEST_CASE(a_close_ends_by_its_deadline_without_the_peers_help, connected_pair) {
  pause(server, to_client);
  const auto stuck = outcome{};
  must(to_server.send(checked_id, pattern({}), stuck));
  to_server.close(stretched(50ms));

  const auto event = client.await(event_kind::closed);
  BOOST_TEST(event.cause.code() == errc::timed_out);
  BOOST_TEST(event.unconfirmed == 1U);
  BOOST_TEST(stuck.wait().code() == errc::outcome_unknown);
}

BOOST_AUTO_TEST_CASE(dropping_the_last_handle_closes_in_order_and_frees_both_ends) {
  const auto server = node{};
  const auto client = node{};
  client->on_event([](const endpoint_event&) {}); // The node's own log would hold a handle.
  auto handle = must(client->connect(server.listen()));
  auto copy = handle;
  handle = {};
  BOOST_TEST(!deliver(copy, checked_id, pattern({0, 0})));
  BOOST_TEST(copy.info().link == transport_under_test());
  BOOST_TEST(client.endpoint_actors() == 1U);

  must(copy.send(checked_id, pattern({0, 1}, mib)));
  copy = {};
  BOOST_TEST(server.await(event_kind::closed).cause.code() == errc::peer_closed);
  BOOST_TEST(server.await_messages(0).messages == 2U);
  eventually([&] { return client.endpoint_actors() + server.endpoint_actors() == 0; });
}

BOOST_AUTO_TEST_CASE(an_accepted_endpoint_that_nobody_holds_lives_as_long_as_its_session) {
  const auto server = node{};
  const auto client = node{};
  server->on_event([](const endpoint_event&) {});
  const auto peer = client.connect(server.listen());
  BOOST_TEST(!deliver(peer, checked_id, pattern({0, 0})));
  BOOST_TEST(!deliver(peer, checked_id, pattern({0, 1})));
  BOOST_TEST(server.endpoint_actors() == 1U);
  peer.close();
  eventually([&] { return server.endpoint_actors() == 0; });
}

BOOST_FIXTURE_TEST_CASE(an_empty_handle_and_one_that_outlives_its_runtime_say_closed,
                        connected_pair) {
  BOOST_TEST(!endpoint{});
  check_says_closed(endpoint{});

  const domain kept = *client.operator->();
  must(to_server.send(checked_id, pattern({})));
  client.stop();
  BOOST_TEST(server.received().get().messages == 1U); // The destructor drained it.
  check_says_closed(to_server);
  BOOST_TEST(code_of(kept.connect(server_address)) == errc::closed);
  BOOST_TEST(code_of(kept.listen("127.0.0.1:0")) == errc::closed);
}

BOOST_FIXTURE_TEST_CASE(counters_show_messages_and_bytes_by_transport, connected_pair) {
  for (const auto size : {std::size_t{8}, kib, mib}) {
    BOOST_TEST(!deliver(to_server, checked_id, pattern({}, size)));
  }
  const auto link = std::map<std::string, std::string>{
      {"transport", std::string{to_string(transport_under_test())}}};
  BOOST_TEST(client.metric("weft_messages_sent_total", link) == 3U);
  BOOST_TEST(client.metric("weft_messages_sent_total") == 3U);
  BOOST_TEST(client.metric("weft_sent_bytes_total", link) == 8 + kib + mib);
  BOOST_TEST(client.metric("weft_messages_received_total") == 0U);
  BOOST_TEST(server.metric("weft_messages_received_total", link) == 3U);
  BOOST_TEST(server.metric("weft_received_bytes_total", link) == 8 + kib + mib);
  BOOST_TEST(server.metric("weft_messages_sent_total") == 0U);

  BOOST_TEST(client.metric("weft_back_pressure_total") == 0U);
  pause(server, to_client);
  BOOST_TEST(fill_window(to_server, {}, 16 * kib) > 0U);
  BOOST_TEST(client.metric("weft_back_pressure_total") > 0U);
  to_client.resume_delivery();
}

BOOST_AUTO_TEST_SUITE_END()
