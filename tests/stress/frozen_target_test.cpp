#include <boost/test/unit_test.hpp>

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
  must(peer.get(std::span{bytes}.first(8), lent, 0).wait()); // This fetches the key.

  target.freeze();
  must(peer.get(bytes, lent, 0).wait());
  BOOST_TEST(matches(bytes, {}));
  BOOST_TEST(initiator.history() == "connected");
  target.thaw();
  target.stop();
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
