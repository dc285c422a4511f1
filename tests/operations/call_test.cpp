#include <stdexcept>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

constexpr auto echo_id = message_id{10};
constexpr auto kept_id = message_id{11};

struct calling_pair : region_pair {
  calling_pair() : region_pair{narrow_options()} {
    server->on_call(echo_id, [](request asked) { asked.reply(asked.bytes()); });
    server->on_call(kept_id, [all = kept, count = arrived](request asked) {
      all.with([&](auto& held) { held.push_back(std::move(asked)); });
      count.add();
    });
  }

  [[nodiscard]] std::vector<request> take(std::size_t total) const {
    arrived.reach(total);
    return kept.with([](auto& held) { return std::exchange(held, {}); });
  }

  watched<std::vector<request>> kept;
  occurrences arrived;
};

task<std::size_t> echo_size(endpoint peer, std::size_t size) {
  const auto bytes = pattern({}, size);
  co_return must(co_await peer.call(echo_id, bytes)).bytes().size();
}

task<std::thread::id> stream_then_call(endpoint peer, std::uint32_t index) {
  const auto bytes = pattern({index, 0}, 60 * kib);
  must(co_await peer.deliver(checked_id, bytes));
  if (const auto size = co_await echo_size(peer, 100); size != 100) {
    fail("the echo is wrong");
  }
  co_return std::this_thread::get_id();
}

task<errc> call_with_braced_options(endpoint peer, std::stop_source stop) {
  for (int count = 0; count < 5; ++count) {
    must(co_await peer.call(echo_id, {}, {.timeout = 1h, .stop = stop.get_token()}));
  }
  stop.request_stop();
  co_return error_of(co_await peer.call(kept_id, {}, {.stop = stop.get_token()})).cause();
}

task<> call_nobody() {
  must(co_await endpoint{}.call(echo_id, {}));
}

BOOST_FIXTURE_TEST_SUITE(calls, calling_pair)

BOOST_DATA_TEST_CASE(a_reply_of_any_size_comes_back_and_outlives_its_runtime,
                     boost::unit_test::data::make<std::size_t>({0, 8, 48, 49, 65527, 65528, 65536,
                                                                3 * mib}),
                     size) {
  const auto reply = must(to_server.call(echo_id, pattern({5, 5}, size), {.timeout = 1h}).wait());
  client.stop();
  BOOST_TEST((reply.bytes().size() == size && matches(reply.bytes(), {5, 5})));
}

BOOST_AUTO_TEST_CASE(many_are_answered_later_from_another_thread_in_any_order_over_a_new_link) {
  auto replies = std::vector<started<parcel>>{};
  for (std::uint32_t index = 0; index < 300; ++index) {
    replies.emplace_back(to_server.call(kept_id, pattern({0, index}, 8 + index)));
  }
  const auto flushed = started{to_server.flush()};
  auto asked = take(300);
  auto random = seeded_random();
  std::ranges::shuffle(asked, random);
  for (auto& each : asked) {
    BOOST_TEST_REQUIRE(!flushed.ready());
    const auto index = label_of(each.bytes()).index;
    each.reply(pattern({1, index}, index % 30 == 0 ? 100 * kib : 3000));
    each.reply({});
    if (index == 100) {
      to_server.drop_link();
    }
  }
  BOOST_TEST(flushed.code() == errc::none);
  for (std::uint32_t index = 0; index < 300; ++index) {
    BOOST_TEST_REQUIRE(replies[index].ready());
    BOOST_TEST(label_of(must(replies[index].wait()).bytes()).index == index);
  }
  BOOST_TEST(arrived.count() == 300U);
}

BOOST_AUTO_TEST_CASE(every_way_of_failing_is_carried_back) {
  const auto failure_of = [&](call_handler handler) {
    server->on_call(spare_id, std::move(handler));
    return error_of(to_server.call(spare_id, {}).wait());
  };
  BOOST_TEST(failure_of({}).code() == errc::no_handler);
  BOOST_TEST(failure_of([](const request& /*dropped*/) {}).code() == errc::request_dropped);
  BOOST_TEST(failure_of([](const request& /*lost*/) { throw std::runtime_error{"no"}; }).code() ==
             errc::handler_failed);
  const auto own = failure_of([](request asked) { asked.fail({errc::busy, "try\nlater"}); });
  BOOST_TEST((own.code() == errc::remote_error && own.cause() == errc::busy));
  BOOST_TEST(own.message() == "try\\x0alater");
  const auto later = started{to_server.call(kept_id, {})};
  std::ignore = take(1);
  BOOST_TEST(later.code() == errc::request_dropped);
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(a_request_shows_its_deadline_and_its_cancellation) {
  const auto stop = std::stop_source{};
  const auto before = std::chrono::steady_clock::now();
  const auto reply =
      started{to_server.call(kept_id, {}, {.timeout = 1h, .stop = stop.get_token()})};
  auto asked = std::move(take(1).front());
  BOOST_TEST((asked.deadline() > before + 59min && asked.deadline() < before + 61min));
  const auto token = asked.stop_token();
  BOOST_TEST(!token.stop_requested());
  stop.request_stop();
  BOOST_TEST(error_of(reply.wait()).cause() == errc::cancelled);
  eventually([&] { return token.stop_requested(); });
  asked.reply(pattern({}, 100 * kib));
  BOOST_TEST(error_of(to_server.call(kept_id, {}, {.timeout = 5ms}).wait()).cause() ==
             errc::timed_out);
  BOOST_TEST(code_of(to_server.call(echo_id, {}).wait()) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_call_given_up_before_its_turn_never_runs) {
  pause(server, to_client);
  BOOST_TEST(code_of(to_server.call(kept_id, {}, {.timeout = 5ms}).wait()) != errc::none);
  await_arrival();
  to_client.resume_delivery();
  must(to_server.call(echo_id, {}).wait());
  BOOST_TEST(arrived.count() == 0U);
}

BOOST_AUTO_TEST_CASE(a_reply_overtakes_messages_that_nobody_consumes) {
  pause(client, to_server);
  const auto sent = fill_window(to_client, {}, 1000);
  BOOST_TEST(must(to_server.call(echo_id, pattern({}, 200 * kib)).wait()).bytes().size() ==
             200 * kib);
  to_server.resume_delivery();
  BOOST_TEST(client.await_messages(sent).messages == sent);
}

BOOST_AUTO_TEST_CASE(a_drain_finishes_the_replies_that_are_owed) {
  const auto reply = started{to_server.call(kept_id, {})};
  auto asked = take(1);
  const auto drained = outcome{};
  server->drain(patience(), drained);
  eventually([&] { return code_of(to_server.call(echo_id, {}).submit()) == errc::peer_shutdown; });
  BOOST_TEST(!drained.ready());
  asked.front().reply(pattern({}, 200 * kib));
  BOOST_TEST(must(reply.wait()).bytes().size() == 200 * kib);
  drained.must_succeed();
}

BOOST_AUTO_TEST_CASE(a_reply_never_reaches_a_later_session) {
  client->on_call(kept_id, [this](request asked) {
    kept.with([&](auto& held) { held.push_back(std::move(asked)); });
    arrived.add();
  });
  const auto lost = started{to_client.call(kept_id, {})};
  auto stale = take(1);
  std::ignore = to_server.deliver(spare_id, {}, {.timeout = 0s, .reset_on_gap = true}).wait();
  BOOST_TEST(lost.code() == errc::outcome_unknown);
  BOOST_TEST(stale.front().stop_token().stop_requested());
  const auto fresh = started{server.await(event_kind::connected, 2).endpoint.call(kept_id, {})};
  auto current = take(2);
  stale.front().reply(pattern({1, 1}));
  current.front().reply(pattern({2, 2}));
  BOOST_TEST(matches(must(fresh.wait()).bytes(), {2, 2}));
}

BOOST_AUTO_TEST_CASE(a_blocking_call_on_a_shard_is_refused) {
  auto refusal = error{};
  client.on_shard([&] { refusal = error_of(to_server.call(echo_id, {}).wait()); });
  BOOST_TEST(refusal.code() == errc::would_deadlock);
  BOOST_TEST(mentions(refusal, "co_await"));
}

BOOST_AUTO_TEST_CASE(coroutines_wait_for_credit_and_resume_on_the_shard) {
  pause(server, to_client);
  auto running = std::vector<std::future<std::thread::id>>{};
  for (std::uint32_t index = 0; index < 20; ++index) {
    running.push_back(spawn(stream_then_call(to_server, index)));
  }
  BOOST_TEST(client.metric("weft_back_pressure_total") != 0U);
  BOOST_TEST(error_of(to_server.deliver(spare_id, pattern({}, 60 * kib), {.timeout = 5ms}).wait())
                 .code() == errc::not_sent);
  to_client.resume_delivery();
  auto shard_thread = std::thread::id{};
  client.on_shard([&] { shard_thread = std::this_thread::get_id(); });
  for (auto& each : running) {
    BOOST_TEST((each.get() == shard_thread));
  }
  BOOST_TEST(server.await_messages(20).messages == 20U);
  BOOST_CHECK_THROW(spawn(call_nobody()).get(), std::runtime_error);
}

BOOST_AUTO_TEST_CASE(a_stop_token_in_braces_survives_being_awaited) {
  BOOST_TEST(spawn(call_with_braced_options(to_server, {})).get() == errc::cancelled);
}

BOOST_AUTO_TEST_CASE(requests_that_the_host_holds_stay_within_its_budget) {
  auto options = test_options();
  options.receive_budget_bytes = 100 * kib;
  const auto pair = region_pair{options};
  const auto held = watched<std::vector<std::shared_ptr<request>>>{};
  pair.server->on_call(spare_id, [held](request asked) {
    held.with([&](auto& all) { all.push_back(std::make_shared<request>(std::move(asked))); });
  });
  const auto bytes = pattern({}, 30 * kib);
  auto calls = std::vector<started<parcel>>{};
  pair.client.on_shard([&] {
    while (calls.size() < 4) {
      calls.emplace_back(pair.to_server.call(spare_id, bytes));
    }
  });
  pair.await_arrival();
  BOOST_TEST(held.get().size() == 3U);
  held.with([](auto& all) { all.front().reset(); });
  held.until([](const auto& all) { return all.size() == 4; });
  held.set({});
  BOOST_TEST(calls.back().code() == errc::request_dropped);
}

BOOST_AUTO_TEST_CASE(a_flush_has_a_deadline) {
  pause(server, to_client);
  must(to_server.send(checked_id, pattern({})));
  BOOST_TEST(code_of(to_server.flush({.timeout = std::chrono::milliseconds{1}}).wait()) ==
             errc::timed_out);
  to_client.resume_delivery();
}

task<int> ready_at_once() {
  co_return 1;
}

task<int> add_up(int rounds) {
  int sum = 0;
  while (sum < rounds) {
    sum += co_await ready_at_once();
  }
  co_return sum;
}

BOOST_AUTO_TEST_CASE(a_loop_over_tasks_that_never_suspend_does_not_grow_the_stack) {
  BOOST_TEST(spawn(add_up(200'000)).get() == 200'000);
}

task<> send_one(endpoint peer, occurrences succeeded) {
  const auto sent = co_await peer.deliver(spare_id, {});
  if (sent) {
    succeeded.add();
  }
}

BOOST_AUTO_TEST_CASE(any_number_of_coroutines_wait_for_room) {
  constexpr std::size_t count = 8400; // More than can be in flight and in when_writable together.
  server->on_message(spare_id, [](message /*empty*/) {});
  const auto succeeded = occurrences{};
  client.on_shard([&] {
    for (std::size_t index = 0; index < count; ++index) {
      spawn(send_one(to_server, succeeded));
    }
  });
  succeeded.reach(count);
  BOOST_TEST(succeeded.count() == count);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
