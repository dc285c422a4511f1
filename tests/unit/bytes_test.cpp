#include "base/bytes.hpp"

#include <algorithm>

#include <boost/test/unit_test.hpp>

#include "support/pattern.hpp"

namespace weft::detail {
namespace {

BOOST_AUTO_TEST_SUITE(copies)

BOOST_AUTO_TEST_CASE(a_copy_writes_its_bytes_and_no_others_around_each_change_of_method) {
  for (const std::size_t edge : {1U, 8U, 16U, 2048U, 4096U, 32768U}) {
    for (const auto size : {edge - 1, edge, edge + 1}) {
      const auto source = test::pattern({0, 1}, size);
      auto target = test::pattern({0, 2}, size + 2);
      auto expected = target;
      std::ranges::copy(source, expected.begin() + 1);
      BOOST_TEST_CONTEXT(size << " bytes") {
        BOOST_TEST((copy_bytes(&target[1], source) == &target.back()));
        BOOST_TEST((target == expected));
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
