#include <boost/test/unit_test.hpp>

#include "actors/supervision/policy.hpp"
#include "transport/protocol/backoff.hpp"
#include "transport/protocol/liveness.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;
using verdict = liveness::verdict;

constexpr auto start = time_point{};

/// Follows the timer as a link's driver does, and gives the time at which the link is given up.
duration silence_tolerated(bool busy) {
  auto watch = liveness{2s, 10s, start};
  auto now = watch.next_check(start, busy);
  while (watch.check(now, busy) != verdict::give_up) {
    now = watch.next_check(now, busy);
  }
  return now - start;
}

BOOST_AUTO_TEST_SUITE(timing)

BOOST_AUTO_TEST_CASE(a_busy_link_is_given_up_at_the_time_out_and_an_idle_one_after_its_probe) {
  BOOST_TEST((silence_tolerated(true) == 2s));
  BOOST_TEST((silence_tolerated(false) == 11500ms));
}

BOOST_AUTO_TEST_CASE(idle_links_that_were_heard_close_together_are_probed_together_and_never_late) {
  const auto probe_at = [](duration heard) {
    auto watch = liveness{2s, 10s, start + heard};
    const auto due = watch.next_check(start + heard, false);
    BOOST_TEST((watch.check(due - 1ns, false) == verdict::rest));
    BOOST_TEST((watch.check(due, false) == verdict::probe));
    return due - start;
  };
  BOOST_TEST((probe_at(1ms) == 10s));
  BOOST_TEST((probe_at(19ms) == 10s));
  BOOST_TEST((probe_at(20ms) == 10020ms));
}

BOOST_AUTO_TEST_CASE(a_process_that_was_stopped_probes_before_it_blames_its_peer) {
  auto watch = liveness{2s, 10s, start};
  BOOST_TEST((watch.check(start + 1h, true) == verdict::probe));
  watch.heard(start + 1h + 1s);
  BOOST_TEST((watch.check(start + 1h + 5s, false) == verdict::rest));
}

BOOST_AUTO_TEST_CASE(back_off_starts_at_nothing_and_doubles_to_its_limit_with_jitter) {
  auto longest = backoff{4ms, 20ms};
  auto shortest = backoff{4ms, 20ms};
  for (const duration ceiling : {0ms, 4ms, 8ms, 16ms, 20ms, 20ms}) {
    BOOST_TEST((longest.next(0) == ceiling));
    BOOST_TEST((shortest.next(static_cast<std::uint64_t>(ceiling.count() / 2)) == ceiling / 2));
  }
  longest.reset();
  BOOST_TEST((longest.next(12345) == 0ms));
}

BOOST_AUTO_TEST_CASE(a_restart_is_forgiven_only_after_a_full_period) {
  auto budget = restart_budget{{.intensity = 1, .period = 5s}};
  BOOST_TEST(budget.try_spend(start));
  BOOST_TEST(!budget.try_spend(start + 5s));
  BOOST_TEST(budget.try_spend(start + 5s + 1ns));
}

BOOST_AUTO_TEST_CASE(a_huge_time_out_means_never_and_a_negative_one_now) {
  BOOST_TEST((after(start + 1h, duration::max()) == never));
  BOOST_TEST((after(start + 1h, -1s) == start + 1h));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
