#include "transport/verbs/rail_balance.hpp"

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

namespace weft::detail {
namespace {

/// The rate of two rails that take fragments in turn, and so wait for each other, once it has
/// settled.
double striped_rate(rail_balance balance, std::array<double, 2> bytes_per_s) {
  auto rate = 0.0;
  for (auto round = 0; round < 50; ++round) {
    auto moved = 0.0;
    auto longest = std::chrono::duration<double>{};
    for (std::size_t rail = 0; rail < 2; ++rail) {
      const auto size = balance.share(rail) * (512 << 10);
      const auto busy = std::chrono::duration<double>{2e-6 + size / bytes_per_s.at(rail)};
      balance.note(rail, static_cast<std::size_t>(size), std::chrono::ceil<duration>(busy));
      moved += size;
      longest = std::max(longest, busy);
    }
    rate = moved / longest.count();
  }
  return rate;
}

BOOST_AUTO_TEST_SUITE(rail_sizes)

BOOST_AUTO_TEST_CASE(fragments_begin_in_proportion_to_the_ports_speeds) {
  const auto balance = rail_balance{std::array{400.0, 400.0, 25.0, 300.0}};
  BOOST_TEST((balance.share(0) == 1 && balance.share(1) == 1 && balance.share(3) == 1));
  BOOST_TEST((balance.share(2) <= 25.0 / 400 && balance.share(2) > 20.0 / 400));
  BOOST_TEST((rail_balance{std::array{0.0, 0.0}}.share(1) == 1));
}

BOOST_DATA_TEST_CASE(a_second_rail_never_slows_the_first_whatever_the_ports_claim,
                     boost::unit_test::data::make({1.0, 0.7, 0.6, 0.3, 0.0625, 0.01}) *
                         boost::unit_test::data::make({400.0, 25.0}),
                     slower, claimed) {
  constexpr auto fast = 1e10;
  const auto alone = (512 << 10) / (2e-6 + (512 << 10) / fast);
  const auto both = striped_rate(rail_balance{std::array{400.0, claimed}}, {fast, slower * fast});
  BOOST_TEST(both >= alone * (1 + slower / 2));
}

BOOST_DATA_TEST_CASE(each_rail_carries_its_share_of_messages_of_any_size,
                     boost::unit_test::data::make<std::size_t>({64, 100, 512, 4096}), size_kib) {
  const auto balance = rail_balance{std::array{25.0, 400.0, 400.0, 2.0}};
  auto turns = rail_turns{};
  auto carried = std::array<double, 4>{};
  for (auto message = 0; message < 1000; ++message) {
    for (auto left = size_kib << 10U; left != 0;) {
      const auto [rail, max_bytes] = turns.next(balance);
      const auto size = std::min({left, max_bytes, std::size_t{512} << 10U});
      turns.take(balance, rail, size);
      carried.at(rail) += static_cast<double>(size);
      left -= size;
    }
  }
  for (const auto slower : {0U, 3U}) {
    const auto share = 2 * carried.at(slower) / (carried[1] + carried[2]);
    BOOST_TEST((share <= balance.share(slower) && share > balance.share(slower) / 2));
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
