#include "runtime/shard/turn_budget.hpp"

#include <vector>

#include <boost/test/unit_test.hpp>

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

struct one_turn {
  one_turn() { budget.renew(now); }

  /// Runs callbacks of that length until the budget says no, and gives their number.
  int run(duration each, int at_most = 1000) {
    auto steps = 0;
    const auto read_clock = [&] { return reads.push_back(steps + 1), now; };
    for (; steps < at_most && budget.allows_step(read_clock); ++steps) {
      now += each;
    }
    return steps;
  }

  time_point now{};
  turn_budget budget{100ms};
  std::vector<int> reads; ///< The callbacks before which the clock was read, counting from 1.
};

BOOST_FIXTURE_TEST_SUITE(turn_budgets, one_turn)

BOOST_AUTO_TEST_CASE(quick_callbacks_read_the_clock_ever_less_often) {
  BOOST_TEST(run(0s, 260) == 260);
  BOOST_TEST(reads == (std::vector{2, 4, 8, 16, 32, 64, 128, 192, 256}));
}

BOOST_AUTO_TEST_CASE(the_first_callback_always_runs_and_the_limit_itself_stops_the_second) {
  now += 1h;
  BOOST_TEST(run(0s) == 1);
  budget.renew(now);
  BOOST_TEST(run(100ms) == 1);
  budget.renew(now);
  BOOST_TEST(run(100ms - 1ns) == 3);
}

BOOST_AUTO_TEST_CASE(callbacks_of_one_length_overrun_the_limit_by_less_than_the_limit_and_one) {
  for (auto each = duration{150us}; each < 200ms; each += each / 8) {
    budget.renew(now);
    const auto spent = run(each) * each;
    BOOST_TEST_REQUIRE((spent >= 100ms && spent < 200ms + each));
  }
}

BOOST_AUTO_TEST_CASE(a_spent_budget_allows_nothing_until_it_is_renewed) {
  budget.spend_all();
  BOOST_TEST(run(0s) + run(0s) == 0);
  BOOST_TEST(reads.empty());
  budget.renew(now);
  BOOST_TEST(run(0s, 5) == 5);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
