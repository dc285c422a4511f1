#include <boost/test/unit_test.hpp>

#include <boost/test/data/test_case.hpp>

#include "operations/rig.hpp"
#include "stress/peer_orders.hpp"
#include "stress/process.hpp"

namespace weft::test {
namespace {

BOOST_AUTO_TEST_SUITE(frozen_target)

BOOST_AUTO_TEST_CASE(a_get_completes_while_the_target_is_stopped) {
  auto target = peer_process{};
  const auto initiator = node{};
  const auto peer = initiator.connect(target.address());
  const auto lent =
      must(region_descriptor::unpack(must(peer.call(orders::lend_region, {}).wait()).bytes()));
  auto bytes = byte_vector(mib);
  must(peer.get(bytes, lent, 0).wait()); // This fetches the key, or maps the region.
  std::ranges::fill(bytes, std::byte{});

  target.freeze();
  must(peer.get(bytes, lent, 0).wait());
  BOOST_TEST(matches(bytes, {}));
  BOOST_TEST(initiator.history() == "connected");
  target.thaw();
  target.stop();
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(lost_holder)

BOOST_DATA_TEST_CASE(a_dead_or_frozen_holder_keeps_a_slice_no_longer_than_its_session,
                     boost::unit_test::data::make({false, true}), frozen) {
  auto options = test_options();
  options.link_timeout = options.session_timeout = stretched(std::chrono::milliseconds{400});
  auto holder = peer_process{};
  const auto lender = node{options};
  const auto peer = lender.connect(holder.address());
  const auto pool = must(lender->allocate_region(mib, {rights::remote_read}));
  const auto lending = started{peer.lend(orders::hold, must(pool.allocate(mib)))};
  must(peer.call(orders::echo, {}).wait());
  BOOST_TEST(!lending.ready());
  frozen ? holder.freeze() : holder.kill();
  BOOST_TEST(lending.code() == errc::outcome_unknown);
  lender.await(event_kind::reset);
  BOOST_TEST(pool.allocate(mib).has_value());
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
