// How much is under way on a port of 400 Gb/s. Its peaks are the program's, so it runs alone.

#include <boost/test/unit_test.hpp>

#include "support/card.hpp"
#include "support/node.hpp"
#include "support/strict_verbs.hpp"

namespace weft::test {
namespace {

using strict_verbs::take_census;

struct fast_card {
  card::acting_as card{card::named("connectx-roce")};
};

BOOST_FIXTURE_TEST_SUITE(card_depth, fast_card)

BOOST_AUTO_TEST_CASE(a_large_put_has_eight_fragments_under_way) {
  const auto pair = connected_pair{one_port_options()};
  const auto source = must(pair.client->allocate_region(10 * mib));
  const auto target = must(pair.server->allocate_region(10 * mib, {.access = rights::all}));
  must(
      pair.to_server.put(source.bytes().first(mib), target.descriptor(), 0).wait()); // For the key.
  must(pair.to_server.put(source.bytes(), target.descriptor(), 0).wait());
  BOOST_TEST(take_census().most_bytes_outstanding / mib == 8U);
}

BOOST_AUTO_TEST_CASE(datagrams_have_thousands_of_receives) {
  auto options = one_port_options();
  options.transports = {transport::ud};
  const auto server = node{options};
  const auto client = node{options};
  BOOST_TEST(!deliver(must(client->connect(server.listen())), checked_id, pattern({})));
  BOOST_TEST(take_census().receives_posted > 2U * 2048);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
