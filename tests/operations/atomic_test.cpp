#include <cstring>
#include <tuple>

#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

namespace weft::test {
namespace {

using atomic_words = std::tuple<std::uint32_t, std::uint64_t, std::int32_t, std::int64_t>;

template <class T>
T expected_after(atomic_op op, T found, T operand) {
  using bits = std::make_unsigned_t<T>;
  const auto results =
      std::array<T, 7>{static_cast<T>(static_cast<bits>(found) + static_cast<bits>(operand)),
                       found & operand,
                       found | operand,
                       found ^ operand,
                       std::min(found, operand),
                       std::max(found, operand),
                       operand};
  return results.at(static_cast<std::size_t>(op));
}

BOOST_FIXTURE_TEST_SUITE(atomics, region_pair)

BOOST_AUTO_TEST_CASE_TEMPLATE(each_operation_gives_what_it_found_and_changes_only_its_word, T,
                              atomic_words) {
  auto random = seeded_random();
  auto value = T{};
  std::memcpy(&value, at(16, sizeof value).data(), sizeof value);
  for (unsigned step = 0; step < 70; ++step) {
    const auto op = static_cast<atomic_op>(step % 7);
    const auto operand = static_cast<T>(random());
    if (step % 2 == 0) {
      BOOST_TEST(must(to_server.fetch_atomic<T>(op, remote, 16, operand).wait()) == value);
    } else {
      must(to_server.atomic<T>(op, remote, 16, operand).wait());
    }
    value = expected_after(op, value, operand);
  }
  const T other = ~value;
  BOOST_TEST(must(to_server.fetch_compare_swap<T>(remote, 16, other, 1).wait()) == value);
  must(to_server.compare_swap<T>(remote, 16, value, other).wait());
  BOOST_TEST(must(to_server.fetch_compare_swap<T>(remote, 16, other, 1).wait()) == other);
  std::memcpy(&value, at(16, sizeof value).data(), sizeof value);
  BOOST_TEST(value == T{1});
  BOOST_TEST((is_untouched(at(0, 16)) && is_untouched(at(16 + sizeof value, 16))));
}

BOOST_AUTO_TEST_CASE(a_refused_atomic_has_its_own_error_and_changes_nothing) {
  const auto add = [&](const region_descriptor& named, std::uint64_t offset,
                       atomic_op op = atomic_op::add) {
    return code_of(to_server.fetch_atomic<std::uint64_t>(op, named, offset, 1).wait());
  };
  const auto plain = must(server->register_region(*memory, {rights::remote_write}));
  BOOST_TEST(add(remote, 4) == errc::misaligned);
  BOOST_TEST(add(remote, mib) == errc::out_of_bounds);
  BOOST_TEST(add(plain.descriptor(), 0) == errc::access_denied);
  BOOST_TEST(add({}, 0) == errc::invalid_key);
  BOOST_TEST(add(remote, 0, atomic_op{99}) == errc::refused);
  BOOST_TEST(is_untouched(*memory));
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
