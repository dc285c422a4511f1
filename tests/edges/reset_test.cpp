#include <future>
#include <thread>

#include <boost/test/unit_test.hpp>

#include "api/runtime_core.hpp"
#include "edges/serving.hpp"
#include "operations/rig.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// A client whose server can be replaced by another at the same address.
struct restarting_server {
  static runtime_options client_options() {
    auto options = test_options();
    options.receive_budget_bytes = mib;
    return options;
  }

  restarting_server() { serve_echoes(**server); }

  void restart() {
    const auto resets = client.count(event_kind::reset);
    server->await(event_kind::connected); // Or it would leave without a word.
    server.reset();
    client.await(event_kind::reset, resets + 1);
    serve_echoes(*server.emplace());
    std::ignore = server->listen(where);
  }

  void have_server_send(std::uint64_t tag, label name) const {
    must(server->await(event_kind::connected).endpoint.send_tagged(tag, pattern(name)).wait());
  }

  std::optional<node> server{std::in_place};
  std::string where = server->listen();
  node client{client_options()};
  endpoint peer = client.connect(where);
};

/// A grant for a connect that has no link yet, on a channel where the peer has opened a session.
struct early_grant {
  node owner;
  node user;
  endpoint to_owner = user.connect(owner.listen(), {.channel = "pair"});
  endpoint accepted = owner.await(event_kind::connected).endpoint;
  region pool = must(owner->allocate_region(64));
  std::string where = vacant_address();
  endpoint dialled = must(owner->connect(where, {.channel = "pair"}));
  grant lent = must(pool.grant(dialled, 0, 8, rights::remote_write));
};

void kill_actor_of(const node& owner, std::size_t serial) {
  const auto path = "runtime/shard-0/endpoints/endpoint-" + std::to_string(serial);
  eventually([&] { return detail::runtime_core::of(*owner).actors().supervision().kill(path); });
}

} // namespace

BOOST_AUTO_TEST_SUITE(resets)

BOOST_FIXTURE_TEST_CASE(only_a_receive_from_any_source_gets_an_earlier_sessions_message,
                        restarting_server) {
  const auto queue = must(client->open_completion_queue());
  must(client->bind({.receive = {.queue = queue}}));
  have_server_send(5, {1, 0});
  BOOST_TEST(!client->probe(tag_pattern{5})->from_earlier_session);
  restart();
  BOOST_TEST(!peer.probe(tag_pattern{5}));
  BOOST_TEST(client->probe(tag_pattern{5})->from_earlier_session);

  auto bytes = pattern({});
  const auto from_the_peer = started{peer.receive_tagged({0, ~std::uint64_t{0}}, bytes)};
  have_server_send(5, {2, 0});
  BOOST_TEST(!must(from_the_peer.wait()).from_earlier_session);
  BOOST_TEST(matches(bytes, {2, 0}));

  const auto old = must(client->receive_tagged({5}, bytes).wait());
  BOOST_TEST((old.from_earlier_session && old.source == peer && matches(bytes, {1, 0})));
  auto entries = std::array<msg_entry, 1>{};
  BOOST_TEST(must(queue.read(std::span<msg_entry>{entries})) == 1U);
  BOOST_TEST((entries[0].flags & entry_flag::earlier_session) != 0U);
}

BOOST_FIXTURE_TEST_CASE(a_resync_goes_out_before_any_other_work, restarting_server) {
  restart();
  const auto resync = peer.begin_resync();
  BOOST_TEST((resync == peer));
  auto refusals = std::atomic<int>{0};
  const auto other = std::jthread{[&](const std::stop_token& stop) {
    while (!stop.stop_requested() && !peer.send(checked_id, pattern({0, 40}))) {
      ++refusals;
      std::this_thread::yield();
    }
  }};
  eventually([&] { return refusals != 0; });

  // More than the queue and the window hold, with waits for room and round trips in between.
  for (std::uint32_t index = 0; index < 40; ++index) {
    retry(resync, [&] { return resync.send(checked_id, pattern({0, index}, 60 * kib)); });
  }
  flush(resync);
  BOOST_TEST(!echo(resync));
  BOOST_TEST(code_of(peer.flush().wait()) == errc::session_reset);
  BOOST_TEST(code_of(peer.when_writable(outcome{})) == errc::session_reset);

  resync.acknowledge_reset();
  BOOST_TEST(server->await_messages(41).messages == 41U); // That checks their order.
}

BOOST_FIXTURE_TEST_CASE(a_resync_is_for_its_own_reset_only, restarting_server) {
  const auto from_before = peer.begin_resync();
  restart();
  const auto overtaken = peer.begin_resync();
  BOOST_TEST(!echo(overtaken));
  restart();

  for (const auto& stale : {from_before, overtaken}) {
    BOOST_TEST(echo(stale).code() == errc::session_reset);
    stale.acknowledge_reset();
    BOOST_TEST(echo(peer).code() == errc::session_reset);
  }
  peer.begin_resync().acknowledge_reset();
  BOOST_TEST(!echo(peer));
}

BOOST_FIXTURE_TEST_CASE(what_an_earlier_session_left_takes_none_of_the_next_ones_budget,
                        restarting_server) {
  const auto most = pattern({}, 900 * kib);
  for (std::uint64_t session = 0; session < 3; ++session) {
    must(server->await(event_kind::connected).endpoint.send_tagged(session, most).wait());
    restart();
    peer.acknowledge_reset();
  }
  auto landed = byte_vector(most.size());
  BOOST_TEST(must(client->receive_tagged({0}, landed).wait()).from_earlier_session);
  BOOST_TEST(landed == most);
}

BOOST_FIXTURE_TEST_CASE(a_grant_follows_a_connect_into_the_endpoint_that_it_merges_with,
                        early_grant) {
  std::ignore = user.listen(where);
  eventually([&] { return dialled == accepted; });
  dialled = {};
  eventually([&] { return owner.endpoint_actors() == 1; });

  must(to_owner.put(pattern({3, 4}), lent.descriptor(), 0).wait());
  BOOST_TEST(matches(pool.bytes().first(8), {3, 4}));
}

BOOST_AUTO_TEST_CASE(an_access_waits_to_learn_whether_the_grants_connect_is_its_own_endpoint) {
  for (const bool pairs : {true, false}) {
    const auto rig = early_grant{};

    auto outcome = std::promise<errc>{};
    must(
        rig.to_owner.put(pattern({3, 4}), rig.lent.descriptor(), 0).then([&](const result<>& done) {
          outcome.set_value(done ? errc::none : done.error().code());
        }));
    eventually([&] { return rig.accepted.info().stalled; });
    if (pairs) {
      std::ignore = rig.user.listen(rig.where);
    } else {
      rig.dialled.close(0s);
    }

    BOOST_TEST((outcome.get_future().get() == (pairs ? errc::none : errc::access_denied)));
    BOOST_TEST(matches(rig.pool.bytes().first(8), {3, 4}) == pairs);
  }
}

BOOST_AUTO_TEST_CASE(each_endpoint_has_a_restart_budget_of_its_own) {
  constexpr std::size_t intensity = 2;
  auto options = test_options();
  options.restart_intensity = intensity;
  options.restart_period = 1h;
  const auto server = node{};
  serve_echoes(*server);
  const auto client = node{options};
  const auto where = server.listen();
  auto peers = std::vector<endpoint>{};
  for (std::size_t serial = 0; serial < 8; ++serial) {
    peers.push_back(client.connect(where));
    for (std::size_t count = 1; count <= intensity; ++count) {
      kill_actor_of(client, serial);
      client.await(event_kind::resumed, count, peers.back());
    }
  }

  kill_actor_of(client, 0);
  const auto end = client.await(event_kind::closed, 1, peers.front()).cause;
  BOOST_TEST((end.code() == errc::actor_failed && mentions(end, "gave up restarting endpoint-0")));
  for (const auto& other : std::span{peers}.subspan(1)) {
    BOOST_TEST(!echo(other));
  }
  BOOST_TEST(client.count(event_kind::reset) == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
