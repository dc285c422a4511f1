#include <set>
#include <thread>

#include <boost/test/unit_test.hpp>

#include "support/host_loop.hpp"
#include "support/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

runtime_options turned_by(threading threads, runtime_options options = test_options()) {
  options.threads = threads;
  return options;
}

runtime_options with_shards(std::size_t count) {
  auto options = test_options();
  options.shards = count;
  return options;
}

/// Sleeps at once, and has no heartbeat that could paper over a lost wake-up.
runtime_options drowsy(threading threads) {
  auto options = turned_by(threads, narrow_options());
  options.spin = 0s;
  options.link_timeout = 1h;
  options.session_timeout = 3h;
  return options;
}

/// A server that sleeps on its own thread, and a client that sleeps in the host's epoll.
struct drowsy_pair {
  node server{drowsy(threading::own_threads)};
  node client{drowsy(threading::host_turned)};
  host_loop loop{client->shard()};
  endpoint to_server = must(client->connect(server.listen()));
  endpoint to_client;

  drowsy_pair() {
    loop.run_until([&] { return client.count(event_kind::connected) == 1; });
    await_link(to_server);
    eventually([&] { return client->shard().poll(), server.count(event_kind::connected) == 1; });
    to_client = server.await(event_kind::connected).endpoint;
  }
};

} // namespace

BOOST_AUTO_TEST_SUITE(sleeping)

BOOST_FIXTURE_TEST_CASE(no_wake_up_is_lost_in_a_million_ping_pongs, drowsy_pair) {
  const auto rounds = scaled(1'000'000);
  auto random = seeded_random();
  // Mostly about as long as arming takes, and now and then long enough for the peer to be asleep.
  const auto linger = [](std::mt19937_64& from) {
    dawdle(pick(from, 0, pick(from, 0, 63) == 0 ? 30'000 : 1'000) * 1ns);
  };
  server->on_message(spare_id, [linger, own = std::mt19937_64{random()}](message ping) mutable {
    linger(own);
    must(ping.endpoint().send(spare_id, ping.bytes()));
    linger(own);
  });
  const auto pongs = std::make_shared<tally>();
  client->on_message(spare_id, [pongs](message pong) { pongs->take(pong.bytes()); });

  for (auto round = std::uint32_t{0}; round < rounds; ++round) {
    must(to_server.send(spare_id, pattern({0, round})));
    loop.run_until([&] { return pongs->messages > round; }, [&] { linger(random); });
  }
  BOOST_TEST(pongs->messages == rounds);
  BOOST_TEST(pongs->fault == "");
  BOOST_TEST(loop.sleeps() > rounds / 100);
}

BOOST_FIXTURE_TEST_CASE(returned_credit_wakes_a_sender_in_the_hosts_epoll, drowsy_pair) {
  auto sent = std::uint32_t{0};
  for (auto round = 0; round < 50; ++round) {
    pause(server, to_client);
    const auto room = outcome{};
    while (to_server.send(checked_id, pattern({0, sent}, 8 * kib))) {
      ++sent;
    }
    must(to_server.when_writable(room));
    eventually([&] { return client->shard().poll(), client->shard().arm(); });

    to_client.resume_delivery();
    if (!room.ready()) {
      loop.sleep();
    }
    loop.run_until([&] { return room.ready(); });
    BOOST_TEST_REQUIRE(room.wait().code() == errc::none);
  }
  const auto flushed = outcome{};
  must(to_server.flush().then(flushed));
  loop.run_until([&] { return flushed.ready(); });
  BOOST_TEST(server.await_messages(sent).messages == sent);
}

BOOST_FIXTURE_TEST_CASE(returned_credit_wakes_a_sender_on_its_own_thread, drowsy_pair) {
  const auto plan = stream_plan{.count = 1000, .sizes = {8 * kib}};
  const auto stream = start_stream(to_client, plan);
  loop.run_until([&] { return client.received().get().messages == plan.count; });
  eventually([&] { return client->shard().poll(), stream.ready(); });
  BOOST_TEST(client.await_messages(plan.count).messages == plan.count);
  BOOST_TEST(server.metric("weft_back_pressure_total") > 0U);
}

BOOST_FIXTURE_TEST_CASE(a_timer_or_another_thread_wakes_the_hosts_epoll, drowsy_pair) {
  pause(server, to_client);
  const auto expired = outcome{};
  must(to_server.send(spare_id, {}, expired, {.timeout = 20ms}));
  loop.run_until([&] { return expired.ready(); });
  BOOST_TEST(expired.wait().cause() == errc::timed_out);

  const auto ran = occurrences{};
  eventually([&] { return client->shard().poll(), client->shard().arm(); });
  const auto poster = std::jthread{[&] { must(client->shard().post([ran] { ran.add(); })); }};
  loop.sleep();
  loop.run_until([&] { return ran.count() == 1; });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(shards)

BOOST_AUTO_TEST_CASE(endpoints_are_spread_over_the_shards_and_handled_on_their_own) {
  constexpr auto shard_count = std::size_t{3};
  const auto server = node{with_shards(shard_count)};
  const auto client = node{with_shards(shard_count)};
  BOOST_TEST(server->shard_count() == shard_count);
  const auto handled_on = watched<std::map<std::size_t, std::set<std::thread::id>>>{};
  server->on_message(spare_id, [handled_on](message arrived) {
    const auto index = arrived.endpoint().info().shard;
    handled_on.with([&](auto& all) { all[index].insert(std::this_thread::get_id()); });
  });
  const auto where = server.listen();

  auto dialled = std::multiset<std::size_t>{};
  auto accepted = std::multiset<std::size_t>{};
  for (auto count = std::size_t{1}; count <= 2 * shard_count; ++count) {
    const auto peer = client.connect(where);
    BOOST_TEST(!deliver(peer, spare_id, pattern({}, 100 * kib)));
    dialled.insert(peer.info().shard);
    accepted.insert(server.await(event_kind::connected, count).endpoint.info().shard);
  }

  auto threads = std::set<std::thread::id>{};
  for (auto index = std::size_t{0}; index < shard_count; ++index) {
    BOOST_TEST(dialled.count(index) == 2U);
    BOOST_TEST(accepted.count(index) == 2U);
    auto thread = std::thread::id{};
    server.on_shard([&] { thread = std::this_thread::get_id(); }, index);
    BOOST_TEST((handled_on.get().at(index) == std::set{thread}));
    threads.insert(thread);
  }
  BOOST_TEST(threads.size() == shard_count);
}

BOOST_AUTO_TEST_CASE(a_connect_can_name_its_shard_and_completions_run_there) {
  const auto pair = connected_pair{with_shards(3), {.shard = 2}};
  BOOST_TEST(pair.to_server.info().shard == 2U);
  BOOST_TEST(pair.client.connect(pair.server_address, {.shard = 2}).info().shard == 2U);
  BOOST_TEST(code_of(pair.client->connect(pair.server_address, {.shard = 3})) ==
             errc::invalid_argument);
  BOOST_CHECK_THROW(std::ignore = pair.client->shard(3), std::out_of_range);

  auto expected = std::thread::id{};
  pair.client.on_shard([&] { expected = std::this_thread::get_id(); }, 2);
  const auto actual = watched<std::thread::id>{};
  const auto note = [actual](const result<>&) { actual.set(std::this_thread::get_id()); };
  pair.client.on_shard([&] { must(pair.to_server.send(checked_id, pattern({}), note)); }, 0);
  BOOST_TEST(actual.until([](auto id) { return id != std::thread::id{}; }) == expected);
}

BOOST_AUTO_TEST_CASE(one_host_thread_can_turn_every_shard_of_both_ends) {
  auto options = turned_by(threading::host_turned, with_shards(2));
  options.close_timeout = 10ms; // Nobody turns the peer while a destructor waits for it.
  const auto server = node{options};
  const auto client = node{options};
  const auto handled_on = watched<std::set<std::thread::id>>{};
  server->on_message(spare_id, [handled_on](message) {
    handled_on.with([](auto& all) { all.insert(std::this_thread::get_id()); });
  });
  const auto peer = must(client->connect(server.listen(), {.shard = 1}));
  must(peer.send(spare_id, {}));
  const auto stream = start_stream(peer, {.count = 40, .sizes = {100, 300 * kib}});
  BOOST_TEST(peer.info().status == endpoint_status::connecting);

  eventually([&] {
    for (const auto* side : {&server, &client}) {
      (*side)->shard(0).poll();
      (*side)->shard(1).poll();
    }
    return stream.ready();
  });
  BOOST_TEST(stream.wait().code() == errc::none);
  BOOST_TEST(peer.info().link == transport_under_test());
  BOOST_TEST(server.await_messages(40).messages == 40U);
  BOOST_TEST((handled_on.get() == std::set{std::this_thread::get_id()}));
}

BOOST_AUTO_TEST_CASE(wait_says_whether_there_was_work_and_another_thread_may_take_over) {
  const auto idle = node{turned_by(threading::host_turned)};
  const auto turned = idle->shard();
  eventually([&] { return !turned.wait(1ms); });

  const auto ran = occurrences{};
  must(turned.post([ran] { ran.add(); }));
  BOOST_TEST(ran.count() == 0U);
  BOOST_TEST(!turned.arm());
  auto had_work = false;
  std::jthread{[&] { had_work = turned.wait(patience()); }}.join();
  BOOST_TEST(had_work);
  BOOST_TEST(ran.count() == 1U);
}

BOOST_AUTO_TEST_CASE(a_shard_refuses_turns_if_it_has_a_thread_or_is_inside_a_handler) {
  const auto threaded = node{};
  BOOST_CHECK_THROW(threaded->shard().poll(), std::logic_error);
  BOOST_CHECK_THROW(threaded->shard().wait(0s), std::logic_error);
  BOOST_CHECK_THROW(std::ignore = threaded->shard().arm(), std::logic_error);
  BOOST_CHECK_THROW(std::ignore = threaded->shard().descriptor(), std::logic_error);

  const auto hosted = node{turned_by(threading::host_turned)};
  const auto ran = occurrences{};
  must(hosted->shard().post([&hosted, ran] {
    BOOST_CHECK_THROW(hosted->shard().poll(), std::logic_error);
    ran.add();
  }));
  eventually([&] { return hosted->shard().poll(), ran.count() == 1; });
}

BOOST_AUTO_TEST_CASE(tasks_run_in_order_never_inside_post_and_not_after_the_runtime) {
  auto host = node{};
  const auto only = host->shard();
  const auto order = watched<std::string>{};
  const auto note = [order](char letter) { order.with([=](auto& all) { all += letter; }); };
  host.on_shard([&] {
    must(only.post([=] { note('b'); }));
    must(only.post([=] { note('c'); }));
    note('a');
  });
  BOOST_TEST(order.until([](const auto& all) { return all.size() == 3; }) == "abc");

  host.stop();
  BOOST_TEST(code_of(only.post([] {})) == errc::closed);
}

BOOST_AUTO_TEST_CASE(sends_from_many_threads_and_the_shard_each_keep_their_order) {
  constexpr auto thread_count = std::uint32_t{4};
  constexpr auto each = std::uint32_t{2000};
  const auto pair = connected_pair{narrow_options()};
  const auto confirmed = occurrences{};
  const auto note = [confirmed](const result<>& ending) {
    if (ending) {
      confirmed.add();
    }
  };
  const auto from_shard = start_stream(pair.to_server, {{thread_count, 0}, each, {200}});
  {
    auto threads = std::vector<std::jthread>{};
    for (auto stream = std::uint32_t{0}; stream < thread_count; ++stream) {
      threads.emplace_back([&, stream, peer = pair.to_server] {
        for (auto index = std::uint32_t{0}; index < each; ++index) {
          const auto pack = [=](std::span<std::byte> bytes) { fill(bytes, {stream, index}); };
          const auto size = index % 200 == 0 ? 100 * kib : 8 + index % 300;
          retry(peer, [&] { return peer.send_packed(checked_id, size, pack, note); });
        }
      });
    }
  }
  from_shard.must_succeed();
  flush(pair.to_server);
  BOOST_TEST(confirmed.count() == thread_count * each);
  BOOST_TEST(pair.server.await_messages(0).messages == (thread_count + 1) * each);
}

BOOST_AUTO_TEST_SUITE_END()
