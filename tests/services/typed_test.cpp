#include <charconv>
#include <latch>
#include <unordered_set>

#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"

namespace weft::test {

/// It travels as decimal text.
struct decimal {
  std::string name;
  int value = 0;
};

} // namespace weft::test

template <>
struct weft::codec<weft::test::decimal> {
  static std::string encode(const test::decimal& number) { return std::to_string(number.value); }

  static result<test::decimal> decode(std::span<const std::byte> bytes) {
    return test::decimal{"decoded", std::stoi(*codec<std::string>::decode(bytes))};
  }
};

namespace weft::test {
namespace {

struct point {
  double x = 0;
  std::int64_t y = 0;
};

enum class shop_status : std::int16_t { sold_out = -4 };

constexpr auto mirror = method<point, point>{3, "test.mirror"};
constexpr auto positions = topic<point>{4, "positions"};

template <class Method, class Value>
constexpr bool is_callable = requires(const endpoint& peer, const Method& called, Value value) {
  call(peer, called, value);
};

// Both ends are checked at compile time.
static_assert(is_callable<decltype(mirror), point> && !is_callable<decltype(mirror), std::string>);
static_assert(handler_for<point (*)(point), point, point>);
static_assert(!handler_for<point (*)(std::string), point, point>);
static_assert(!handler_for<std::string (*)(point), point, point>);
static_assert(!handler_for<void (*)(point), point, point>);
static_assert(!handler_for<int (*)(point), point, void>);
static_assert(!handler_for<task<std::string> (*)(point), point, point>);
static_assert(!handler_for<void (*)(point, replier<int>), point, point>);
static_assert(!encodable<const char*> && !encodable<std::string_view> &&
              !encodable<std::span<const std::byte>> && !encodable<std::vector<std::string>>);

BOOST_FIXTURE_TEST_SUITE(typed, connected_pair)

BOOST_AUTO_TEST_CASE(strings_of_any_size_travel_in_every_style) {
  serve(*server, shout, [](const std::string& text) { return text + "!"; });
  for (const auto size : {0U, 5U, 256U, 257U, 65'535U, 3'000'000U}) {
    const auto text = std::string(size, 'a');
    BOOST_TEST((must(call(to_server, shout, text).wait()) == text + "!"));
    BOOST_TEST((must(launch(call(to_server, shout, std::string{text})).get()) == text + "!"));
    auto replies = std::array<std::promise<result<std::string>>, 2>{};
    const auto into = [](auto& reply) {
      return [&](auto got) { reply.set_value(std::move(got)); };
    };
    must(call(to_server, shout, std::string{text}).then(into(replies[0])));
    must(call(to_server, shout, text.c_str()).enqueue(into(replies[1])));
    for (auto& reply : replies) {
      BOOST_TEST((must(reply.get_future().get()) == text + "!"));
    }
  }
}

BOOST_AUTO_TEST_CASE(structs_vectors_nothing_and_a_hosts_codec_travel) {
  constexpr auto count = method<std::vector<std::uint32_t>, decimal>{5};
  constexpr auto ping = method<std::monostate>{6};
  serve(*server, mirror, [](point given) { return point{-given.x, -given.y}; });
  serve(*server, count, [](const std::vector<std::uint32_t>& all) {
    return decimal{"sent", static_cast<int>(all.at(2))};
  });
  serve(*server, ping, [](std::monostate /*none*/) {});
  BOOST_TEST(must(call(to_server, mirror, {1.5, 2}).wait()).y == -2);
  const auto counted = must(call(to_server, count, {7, 8, 9}).wait());
  BOOST_TEST(counted.name + std::to_string(counted.value) == "decoded9");
  must(call(to_server, ping, {}).wait());
  BOOST_TEST(must(to_server.call(ping.id, {}).wait()).bytes().empty());
}

BOOST_AUTO_TEST_CASE(a_payload_that_does_not_decode_fails_that_one_call) {
  serve(*server, mirror, [](point given) { return given; });
  serve(*server, shout, [](std::string text) { return text; });
  const auto request = error_of(to_server.call(mirror.id, pattern({}, 9)).wait());
  BOOST_TEST(request.code() == errc::remote_error);
  BOOST_TEST(request.cause() == errc::malformed_payload);
  BOOST_TEST(request.message() ==
             "the request of test.mirror does not decode: it has 9 bytes, and the type 16");
  const auto reply = error_of(call(to_server, method<std::string, decimal>{1, "n"}, "x").wait());
  BOOST_TEST(reply.code() == errc::malformed_payload);
  BOOST_TEST(mentions(reply, "the reply of n does not decode: stoi"));
  must(call(to_server, mirror, {}).wait());
}

BOOST_AUTO_TEST_CASE(an_applications_status_reaches_the_caller_through_a_forwarder) {
  serve(*server, shout, [](const std::string& /*item*/) -> result<std::string> {
    return tl::unexpected{error::of_status(shop_status::sold_out, "none left")};
  });
  const auto middle = node{};
  serve(*middle, shout,
        [next = middle.connect(server_address)](std::string item, replier<std::string> reply) {
          must(call(next, shout, std::move(item)).then(std::move(reply)));
        });
  for (const auto& peer : {to_server, client.connect(middle.listen())}) {
    const auto why = error_of(call(peer, shout, "pear").wait());
    BOOST_TEST(why.code() == errc::remote_error);
    BOOST_TEST((why.status<shop_status>() == shop_status::sold_out));
    BOOST_TEST(why.message() == "none left");
  }
}

BOOST_AUTO_TEST_CASE(a_handler_may_be_a_coroutine_and_may_throw) {
  serve(*server, add_one,
        [&](const std::uint64_t& number, const request& asked) -> task<std::uint64_t> {
          must(co_await sleep_for(*server, 1ms));
          if (asked.deadline()) {
            throw std::runtime_error{"too hurried"};
          }
          co_return number + 1;
        });
  BOOST_TEST(must(call(to_server, add_one, 4U).wait()) == 5U);
  const auto why = error_of(call(to_server, add_one, 4U, {.timeout = 1h}).wait());
  BOOST_TEST(why.cause() == errc::handler_failed);
  BOOST_TEST(mentions(why, "too hurried"));
}

BOOST_AUTO_TEST_CASE(handlers_on_a_worker_pool_may_block_and_calls_given_up_are_not_run) {
  const auto entered = occurrences{};
  const auto gate = std::make_shared<std::latch>(1);
  serve(
      *server, add_one,
      [=](std::uint64_t number) {
        entered.add();
        gate->wait();
        return number + 1;
      },
      worker_pool{2});
  serve(*server, shout, [](std::string text) { return text; });
  auto first = launch(call(to_server, add_one, 1U));
  auto second = launch(call(to_server, add_one, 2U));
  entered.reach(2);
  BOOST_TEST(error_of(call(to_server, add_one, 3U, {.timeout = 20ms}).wait()).cause() ==
             errc::timed_out);
  must(call(to_server, shout, "the shard is free").wait());
  gate->count_down();
  BOOST_TEST(must(first.get()) + must(second.get()) == 5U);
  must(call(to_server, add_one, 4U).wait());
  BOOST_TEST(entered.count() == 3U);
}

BOOST_AUTO_TEST_CASE(typed_messages_keep_their_order_on_a_shard_and_on_workers) {
  for (const auto& run_on : {executor{}, executor{worker_pool{4}}}) {
    const auto seen = watched<std::vector<std::int64_t>>{};
    serve(
        *server, positions,
        [=, expected = to_client](point given, const endpoint& sender) {
          seen.with([&](auto& all) { all.push_back(sender == expected ? given.y : -1); });
        },
        run_on);
    auto sent = std::vector<std::int64_t>{};
    while (sent.size() < 1000) {
      sent.push_back(std::ssize(sent));
      retry(to_server, [&] { return send(to_server, positions, {0, sent.back()}); });
    }
    must(deliver(to_server, positions, {0, sent.emplace_back(1000)}).wait());
    BOOST_TEST(seen.until([&](const auto& all) { return all.size() == sent.size(); }) == sent);
  }
  BOOST_TEST(code_of(to_server.deliver(positions.id, {}).wait()) == errc::handler_failed);
  BOOST_TEST(mentions(server.await(event_kind::delivery_failed).cause,
                      "the message of positions does not decode"));
}

BOOST_AUTO_TEST_CASE(the_value_of_a_failure_throws_its_message) {
  BOOST_CHECK_EXCEPTION(
      std::ignore = client->connect("nowhere").value(), std::exception, [](const auto& thrown) {
        return std::string{thrown.what()} == address::parse("nowhere").error().message();
      });
}

BOOST_AUTO_TEST_CASE(callbacks_may_be_move_only) {
  const auto calls = occurrences{};
  const auto counting = [&] {
    return [calls, only = std::make_unique<int>()](const auto&... /*any*/) { calls.add(); };
  };
  server->on_message(spare_id, counting());
  server->on_call(raw_id, [only = std::make_unique<int>()](request asked) { asked.reply({}); });
  must(to_server.send(spare_id, {}, counting()));
  must(to_server.call(raw_id, {}).then(counting()));
  must(to_server.when_writable(counting()));
  must(client->shard().post(counting()));
  must(client->after(0s, counting()));
  must(sleep_for(*client, 0s).then(counting()));
  calls.reach(7);
  client->drain(patience(), counting());
  calls.reach(8);
}

BOOST_AUTO_TEST_CASE(an_endpoints_hash_outlasts_its_merge_with_the_peers) {
  const auto dialled = server.connect(client.listen(), {.channel = "pair"});
  const auto accepted = client.await(event_kind::connected, 2).endpoint;
  const auto back = must(client->connect(server_address, {.channel = "pair"}));
  const auto known = std::unordered_set{back, to_server};
  eventually([&] { return back == accepted; });
  BOOST_TEST(known.contains(accepted));
  BOOST_TEST(known.contains(to_server.begin_resync()));
  BOOST_TEST(!known.contains(endpoint{}));
}

BOOST_AUTO_TEST_CASE(a_drain_waits_for_messages_that_wait_for_an_executor) {
  constexpr auto numbers = topic<int>{30};
  auto gate = std::promise<void>{};
  auto handled = std::atomic<int>{0};
  const auto count = [&, opened = gate.get_future().share()](int number) {
    opened.wait();
    ++handled;
    if (number == 0) {
      throw std::runtime_error{"zero"};
    }
  };
  const auto workers = worker_pool{1};
  serve(*server, numbers, count, workers);
  for (int number = 0; number < 200; ++number) {
    must(deliver(to_server, numbers, number).wait());
  }
  const auto hasty = outcome{};
  server->drain(stretched(200ms), hasty);
  BOOST_TEST(hasty.wait().code() == errc::timed_out);
  const auto patient = outcome{};
  server->drain(patience(), patient);
  gate.set_value();
  std::ignore = patient.wait();
  BOOST_TEST(handled == 200);
  before_long([&] { return server.metric("weft_callback_exceptions_total") == 1; });
}

BOOST_AUTO_TEST_CASE(an_ordered_executor_goes_on_after_a_turn_that_was_dropped) {
  auto is_dropping = true;
  auto ran = std::string{};
  const auto line = in_order([&](const std::function<void()>& turn) {
    if (!std::exchange(is_dropping, false)) {
      turn();
    }
  });
  line([&] { ran += 'a'; });
  line([&] { ran += 'b'; });
  BOOST_TEST(ran == "b");
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
