#include <boost/test/unit_test.hpp>

#include "base/scattered.hpp"
#include "support/environment.hpp"
#include "support/pattern.hpp"

namespace weft::detail {
namespace {

BOOST_AUTO_TEST_SUITE(scattered_bytes)

BOOST_AUTO_TEST_CASE(any_stretch_of_any_spans_is_the_same_as_of_their_concatenation) {
  auto random = test::seeded_random();
  const auto memory = test::pattern({}, 4096);
  for (int round = 0; round < 2000; ++round) {
    auto spans = scattered<const_bytes>{};
    auto joined = test::byte_vector{};
    for (std::size_t left = test::pick(random, 0, 12), next = 0; left != 0; --left) {
      next = test::pick(random, 0, 1) == 0 ? next : test::pick(random, 0, 3000);
      const auto span = const_bytes{memory}.subspan(next, test::pick(random, 0, 40));
      round % 2 == 0 ? spans.add(span) : spans.join(span);
      joined.insert(joined.end(), span.begin(), span.end());
      next += span.size();
    }
    const auto offset = test::pick(random, 0, joined.size());
    auto stretch = spans.from(offset).first(test::pick(random, 0, joined.size()));
    const auto dropped = test::pick(random, 0, stretch.size());
    stretch.drop_front(dropped);
    auto gathered = test::byte_vector(stretch.size());
    stretch.gather_into(gathered.data());
    BOOST_TEST_REQUIRE(spans.size() == joined.size());
    BOOST_TEST_REQUIRE(
        std::ranges::equal(gathered, std::span{joined}.subspan(offset + dropped, stretch.size())));

    std::size_t count = 0;
    stretch.first_spans(2).for_each([&](const_bytes /*each*/) { ++count; });
    BOOST_TEST_REQUIRE((count == 2 || (count < 2 && stretch.front().size() == stretch.size())));
  }
}

BOOST_AUTO_TEST_CASE(filling_writes_what_fits_and_nothing_else_at_any_alignment) {
  auto random = test::seeded_random();
  const auto source = test::pattern({}, 20000);
  for (int round = 0; round < 1000; ++round) {
    auto memory = test::byte_vector(20000);
    auto expected = memory;
    const auto written =
        const_bytes{source}.subspan(test::pick(random, 0, 63), test::pick(random, 0, 19000));
    auto spans = scattered<mutable_bytes>{};
    for (std::size_t left = test::pick(random, 0, 3), next = 0; left != 0; --left) {
      next += test::pick(random, 0, 100);
      const auto span = std::span{memory}.subspan(next, test::pick(random, 0, 6000));
      const auto rest = written.subspan(std::min(spans.size(), written.size()));
      std::copy_n(rest.begin(), std::min(rest.size(), span.size()), &expected[next]);
      spans.add(span);
      next += span.size();
    }
    spans.from(0).as_part_of(round % 2 == 0 ? 0 : min_uncached_bytes).fill_from(written);
    BOOST_TEST_REQUIRE((memory == expected));
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
