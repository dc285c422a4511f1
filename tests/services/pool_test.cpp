#include <boost/test/unit_test.hpp>

#include "services/retry_budget.hpp"
#include "services/rig.hpp"

namespace weft::test {
namespace {

/// It answers add_one with its own number, and holds raw_id.
struct numbered_server : node {
  explicit numbered_server(std::uint64_t number) : held{**this}, address{listen()} {
    serve(**this, add_one, [number](std::uint64_t /*any*/) { return number; });
  }

  held_requests held;
  std::string address;
};

struct pooled {
  explicit pooled(const pool_options& options = {})
      : servers{must(pool::open(*client, {first.address, second.address}, options))} {
    before_long([&] { return count(member_status::ready) == 2; });
  }

  [[nodiscard]] std::ptrdiff_t count(member_status status) const {
    return std::ranges::count(servers.members(), status, &member_report::status);
  }

  /// How many of ten calls the second server answers.
  [[nodiscard]] std::uint64_t seconds_share() const {
    std::uint64_t share = 0;
    for (int index = 0; index < 10; ++index) {
      share += must(call(servers, add_one, 0U).wait());
    }
    return share;
  }

  /// Starts a call for raw_id, which the second server then holds.
  [[nodiscard]] auto call_second(idempotence repeats) const {
    while (must(call(servers, add_one, 0U).wait()) != 0) {
    }
    auto ended = launch(servers.call(raw_id, {}, {}, repeats));
    std::ignore = second.held.await();
    return ended;
  }

  numbered_server first{0};
  numbered_server second{1};
  node client;
  pool servers;
};

BOOST_FIXTURE_TEST_SUITE(pools, pooled)

BOOST_AUTO_TEST_CASE(equal_servers_take_turns_and_a_loaded_one_is_passed_over) {
  BOOST_TEST(seconds_share() == 5U);
  auto slow = call_second(idempotence::none);
  BOOST_TEST(seconds_share() == 0U);
  second.held.await()->reply({});
  must(slow.get());
  BOOST_TEST(seconds_share() == 5U);
}

BOOST_AUTO_TEST_CASE(a_draining_server_gets_no_new_call_and_finishes_its_own) {
  auto slow = call_second(idempotence::none);
  second->drain(patience());
  before_long([&] { return count(member_status::draining) == 1; });
  auto others = std::array{launch(servers.call(raw_id, {})), launch(servers.call(raw_id, {}))};
  first.held.await(2)->reply({});
  first.held.await(1)->reply({});
  second.held.await()->reply({});
  must(slow.get());
  must(others[0].get());
  must(others[1].get());
}

BOOST_AUTO_TEST_CASE(an_unknown_outcome_is_retried_only_if_idempotent_and_within_the_budget) {
  for (const auto& [repeats, saved] :
       {std::pair{idempotent, 1U}, std::pair{idempotence::none, 1U}, std::pair{idempotent, 0U}}) {
    const auto rig = pooled{{.max_saved_retries = saved}};
    auto ended = rig.call_second(repeats);
    rig.second.held.await()->endpoint().close(0s);
    if (repeats == idempotent && saved != 0) {
      rig.first.held.await()->reply({});
      must(ended.get());
    } else {
      BOOST_TEST(code_of(ended.get()) == errc::outcome_unknown);
      BOOST_TEST(rig.first.held.kept.get().empty());
    }
  }
}

BOOST_AUTO_TEST_CASE(retries_are_a_share_of_the_calls) {
  auto now = std::chrono::steady_clock::time_point{};
  auto budget = detail::retry_budget{0.25, 3, now};
  const auto spend_all = [&] {
    auto count = 0;
    while (budget.try_spend(now)) {
      ++count;
    }
    return count;
  };
  BOOST_TEST(spend_all() == 3);
  for (int index = 0; index < 8; ++index) {
    budget.note_call();
  }
  BOOST_TEST(spend_all() == 2);
  now += 150ms;
  BOOST_TEST(spend_all() == 1);
  now += 1h;
  BOOST_TEST(spend_all() == 3);
}

BOOST_AUTO_TEST_CASE(a_stalled_server_is_ejected_and_loses_its_idempotent_calls) {
  const auto to_client = second.await(event_kind::connected).endpoint;
  pause(second, to_client);
  BOOST_TEST(seconds_share() == 0U);
  BOOST_TEST(count(member_status::stalled) == 1);
  to_client.resume_delivery();
  before_long([&] { return count(member_status::ready) == 2; });
  BOOST_TEST(seconds_share() == 5U);
}

BOOST_AUTO_TEST_CASE(a_server_whose_calls_time_out_is_ejected_for_a_while) {
  first->on_call(raw_id, [](request asked) { asked.reply({}); });
  auto failures = 0;
  while (count(member_status::ejected) == 0) {
    failures += servers.call(raw_id, {}, {.timeout = stretched(100ms)}).wait() ? 0 : 1;
  }
  BOOST_TEST(failures == 3);
  before_long([&] { return count(member_status::ready) == 2; });
}

BOOST_AUTO_TEST_CASE(a_call_waits_for_a_server_unless_it_is_told_not_to) {
  const auto address = vacant_address();
  const auto absent = must(pool::open(*client, {address}, {.max_calls = 2}));
  auto patient = launch(call(absent, add_one, 0U));
  const auto hurried = error_of(call(absent, add_one, 0U, {.fail_fast = true}).wait());
  BOOST_TEST(hurried.code() == errc::not_sent);
  BOOST_TEST(mentions(hurried, address + " is connecting: cannot reach"));
  BOOST_TEST(error_of(call(absent, add_one, 0U, {.timeout = 5ms}).wait()).cause() ==
             errc::timed_out);
  const auto stop = std::stop_source{};
  auto cancelled = launch(call(absent, add_one, 0U, {.stop = stop.get_token()}));
  BOOST_TEST(code_of(call(absent, add_one, 0U).wait()) == errc::would_block);
  stop.request_stop();
  BOOST_TEST(error_of(cancelled.get()).cause() == errc::cancelled);
  auto picked = launch(absent.pick());
  std::ignore = second.listen(address);
  BOOST_TEST(must(patient.get()) == 1U);
  BOOST_TEST(to_string(must(picked.get()).info().peer_address) == address);
}

BOOST_AUTO_TEST_CASE(a_server_that_is_dropped_finishes_its_calls_and_is_then_closed) {
  auto slow = call_second(idempotence::none);
  BOOST_TEST(code_of(servers.set_servers({"no port"})) == errc::invalid_address);
  must(servers.set_servers({first.address}));
  BOOST_TEST(servers.members().size() == 1U);
  second.held.await()->reply({});
  must(slow.get());
  BOOST_TEST(second.await(event_kind::closed).cause.code() == errc::peer_closed);
}

BOOST_AUTO_TEST_CASE(calls_end_with_their_runtime) {
  auto waiting = launch(must(pool::open(*client, {})).call(raw_id, {}));
  client.stop();
  BOOST_TEST(code_of(waiting.get()) == errc::not_sent);
  BOOST_TEST(code_of(servers.call(raw_id, {}).wait()) == errc::closed);
}

BOOST_AUTO_TEST_CASE(a_server_that_throws_at_once_is_ejected) {
  serve(*second, add_one,
        [](std::uint64_t /*any*/) -> std::uint64_t { throw std::runtime_error{"broken"}; });
  for (int failed = 0; failed < 3;) {
    failed += call(servers, add_one, 0U).wait() ? 0 : 1;
  }
  BOOST_TEST(count(member_status::ejected) == 1);
}

BOOST_AUTO_TEST_CASE(a_call_that_finds_no_server_is_counted) {
  const auto nobody = must(pool::open(*client, {}));
  BOOST_TEST(code_of(call(nobody, shout, "", {.timeout = 1ms}).wait()) == errc::not_sent);
  BOOST_TEST(client.metric("weft_calls_made_total",
                           {{"method", "test.shout"}, {"outcome", "not_sent"}}) == 1U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
