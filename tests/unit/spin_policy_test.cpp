#include <boost/test/unit_test.hpp>

#include "runtime/shard/spin_policy.hpp"

using namespace std::chrono_literals;

BOOST_AUTO_TEST_SUITE(spinning)

using weft::detail::spin_policy;
using step = spin_policy::step;

BOOST_AUTO_TEST_CASE(alone_on_its_core_a_shard_spins_to_its_limit_and_offers_it_ever_less_often) {
  const auto start = weft::detail::time_point{1h};
  auto policy = spin_policy{200us};
  policy.note_work(start);
  BOOST_TEST((policy.next(start + 24us) == step::spin));
  BOOST_TEST((policy.next(start + 25us) == step::offer_core));
  policy.note_offer(start + 26us, false);
  BOOST_TEST((policy.next(start + 51us) == step::spin));
  BOOST_TEST((policy.next(start + 52us) == step::offer_core));
  BOOST_TEST((policy.next(start + 200us) == step::sleep));
}

BOOST_AUTO_TEST_CASE(a_core_that_is_wanted_stops_the_spinning_for_longer_each_time) {
  auto now = weft::detail::time_point{1h};
  auto policy = spin_policy{200us};
  const auto rests_for = [&](weft::duration rest) {
    policy.note_offer(now, true);
    now += rest;
    policy.note_work(now - 1us);
    return policy.next(now - 1ns) == step::sleep && policy.next(now) == step::spin;
  };
  for (const auto milliseconds : {1, 2, 4, 8, 16, 32, 64, 128, 128}) {
    BOOST_TEST(rests_for(1ms * milliseconds));
  }
  policy.note_offer(now, false);
  BOOST_TEST(rests_for(1ms));
}

BOOST_AUTO_TEST_SUITE_END()
