#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"

namespace weft::test {
namespace {

BOOST_FIXTURE_TEST_SUITE(coroutines, connected_pair)

BOOST_AUTO_TEST_CASE(timers_end_in_the_order_of_their_times_and_not_early) {
  const auto order = watched<std::vector<int>>{};
  const auto began = std::chrono::steady_clock::now();
  client.on_shard([&] {
    for (const auto step : {3, 1, 2}) {
      must(client->after(step * stretched(20ms), [=](const result<>& timer) {
        order.with([&](auto& all) { all.push_back(timer ? step : 0); });
      }));
    }
  });
  BOOST_TEST(order.until([](const auto& all) { return all.size() == 3; }) ==
             std::vector({1, 2, 3}));
  BOOST_TEST((std::chrono::steady_clock::now() - began >= 60ms));
}

BOOST_AUTO_TEST_CASE(a_timer_ends_when_it_is_cancelled_or_its_runtime_goes) {
  const auto stop = std::stop_source{};
  const domain home = *client;
  auto cancelled = launch(sleep_for(home, 1h, {.stop = stop.get_token()}));
  auto abandoned = launch(sleep_for(home, duration::max()));
  stop.request_stop();
  BOOST_TEST(code_of(cancelled.get()) == errc::cancelled);
  client.stop();
  BOOST_TEST(code_of(abandoned.get()) == errc::closed);
  BOOST_TEST(code_of(sleep_for(home, 1h).wait()) == errc::closed);
}

BOOST_AUTO_TEST_CASE(a_wait_in_a_handler_is_refused) {
  auto code = errc::none;
  client.on_shard([&] { code = code_of(sleep_for(*client, 1h).wait()); });
  BOOST_TEST(code == errc::would_deadlock);
}

BOOST_AUTO_TEST_CASE(when_all_has_every_operation_under_way_at_once) {
  const auto held = held_requests{*server};
  serve(*server, add_one, [](std::uint64_t number) { return number + 1; });
  const auto nothing = []() -> task<> { co_return; };
  auto ended = spawn(when_all(to_server.call(raw_id, {}), to_server.call(raw_id, {}),
                              call(to_server, add_one, 6U), sleep_for(*client, 1ms), nothing()));
  held.await(2)->reply(pattern({}, 2));
  held.await(1)->fail(error{errc::busy});
  const auto [first, second, sum, slept, none] = ended.get();
  BOOST_TEST(error_of(first).cause() == errc::busy);
  BOOST_TEST(must(second).bytes().size() == 2U);
  BOOST_TEST(must(sum) == 7U);
  must(slept);
}

BOOST_AUTO_TEST_CASE(when_all_of_a_list_keeps_its_order_and_throws_only_after_all_have_ended) {
  serve(*server, add_one, [](std::uint64_t number) { return number + 1; });
  auto calls = std::vector<pending_reply<std::uint64_t>>{};
  while (calls.size() < 10'000) {
    calls.push_back(call(to_server, add_one, calls.size()));
  }
  for (std::uint64_t expected = 0; const auto& reply : finish(when_all(std::move(calls)))) {
    BOOST_TEST_REQUIRE(must(reply) == ++expected);
  }
  BOOST_TEST(finish(when_all(std::vector<task<int>>{})).empty());

  auto has_ended = false;
  const auto throwing = []() -> task<> { co_return throw std::runtime_error{"thrown"}; };
  const auto slow = [&]() -> task<> { has_ended = (co_await sleep_for(*client, 5ms)).has_value(); };
  BOOST_CHECK_THROW(finish(when_all(throwing(), slow())), std::runtime_error);
  BOOST_TEST(has_ended);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
