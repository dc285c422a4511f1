// A grant over a list of ranges, and one that expires.

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

namespace weft::test {
namespace {

BOOST_FIXTURE_TEST_SUITE(list_grants, region_pair)

BOOST_DATA_TEST_CASE(the_peer_sees_the_ranges_end_to_end_and_nothing_between_them,
                     boost::unit_test::data::make<std::size_t>({100, 90 * kib}), size) {
  const auto ranges =
      std::array<region_range, 4>{{{500 * kib, size}, {7, 0}, {1, size}, {200 * kib, size}}};
  const auto granted = must(whole.grant(to_client, ranges, rights::all));
  const auto named = must(region_descriptor::unpack(granted.descriptor().pack()));
  BOOST_TEST(named.length == 3 * size);
  const auto sent = pattern({}, 3 * size);
  must(to_server.put(sent, named, 0).wait());
  auto due = byte_vector(mib, untouched);
  auto rest = std::span{sent};
  for (const auto [offset, length] : ranges) {
    std::ranges::copy(rest.first(length), &due[offset]);
    rest = rest.subspan(length);
  }
  BOOST_TEST((due == *memory));

  auto back = byte_vector(2 * size);
  must(to_server.get(back, named, size / 2).wait());
  BOOST_TEST(std::ranges::equal(back, std::span{sent}.subspan(size / 2, back.size())));
  BOOST_TEST(code_of(to_server.get(back, named, size + 1).wait()) == errc::out_of_bounds);
  must(granted.revoke().wait());
  BOOST_TEST(code_of(to_server.get(back, named, 0).wait()) == errc::invalid_key);
}

BOOST_AUTO_TEST_CASE(an_atomic_works_within_a_range_and_not_across_two) {
  const auto granted =
      must(whole.grant(to_client, std::array<region_range, 2>{{{64, 12}, {8, 4}}}, rights::atomic));
  const auto add = [&](std::uint64_t offset) {
    return code_of(
        to_server.atomic<std::uint64_t>(atomic_op::add, granted.descriptor(), offset, 1).wait());
  };
  BOOST_TEST(add(8) == errc::misaligned);
  BOOST_TEST(is_untouched(*memory));
  BOOST_TEST(add(0) == errc::none);
  BOOST_TEST(!is_untouched(at(64, 1)));
}

BOOST_AUTO_TEST_CASE(a_wrong_range_is_refused_with_its_index) {
  const auto why = error_of(
      whole.grant(to_client, std::array<region_range, 3>{{{0, 8}, {8, 8}, {mib, 1}}}, rights::all));
  BOOST_TEST((why.code() == errc::out_of_bounds && why.message().starts_with("range 2: ")));
  BOOST_TEST(code_of(whole.grant(to_client, std::vector<region_range>(max_transfer_ranges + 1),
                                 rights::all)) == errc::limit_reached);
}

BOOST_AUTO_TEST_CASE(a_grant_works_until_it_expires_and_then_frees_its_place) {
  using namespace std::chrono_literals;
  auto options = test_options();
  options.max_regions = 3;
  const auto pair = region_pair{options};
  const auto grant_for = [&](duration time) {
    return pair.whole.grant(pair.to_client, std::array{region_range{0, 8}}, rights::all,
                            {.expires_after = time});
  };
  auto word = byte_vector(8);
  const auto read = [&](const grant& granted) {
    return code_of(pair.to_server.get(word, granted.descriptor(), 0).wait());
  };
  const auto lasting = must(grant_for(duration::max()));
  const auto began = std::chrono::steady_clock::now();
  const auto brief = must(grant_for(50ms));
  eventually([&] { return read(brief) == errc::invalid_key; });
  BOOST_TEST((std::chrono::steady_clock::now() - began >= 50ms));
  BOOST_TEST(read(lasting) == errc::none);
  eventually([&] { return grant_for(0s).has_value(); });
  must(brief.revoke().wait());
}

BOOST_FIXTURE_TEST_CASE(an_expiry_ends_a_put_that_is_under_way, stalled_client) {
  const auto halves = std::array<region_range, 2>{{{16 * mib, 16 * mib}, {0, 16 * mib}}};
  const auto brief = must(big.grant(to_slow, halves, rights::all,
                                    {.expires_after = stretched(std::chrono::milliseconds{200})}));
  const auto writing = started{peer.put(local, brief.descriptor(), 0)};
  turn_until([&] {
    auto begun = false;
    server.on_shard([&] { begun = big.bytes()[16 * mib + 8] != std::byte{}; });
    return begun || writing.ready();
  });
  server.await(event_kind::delivery_failed);
  BOOST_TEST(turn_for(writing) == errc::invalid_key);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
