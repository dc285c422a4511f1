#include "transport/protocol/handshake.hpp"

#include <boost/test/unit_test.hpp>

#include "support/results.hpp"

namespace weft::detail::handshake {
namespace {

using namespace std::string_literals;
using test::code_of;
using test::must;

BOOST_AUTO_TEST_SUITE(handshakes)

BOOST_AUTO_TEST_CASE(a_greeting_has_the_documented_bytes) {
  BOOST_TEST(encode(hello{1, 2, 3, 4, "n", "d", 8, 9}) ==
             "weft\1\0\x26\0"
             "\1\0\2\0\3\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\1\0n\1\0d\x08\0\0\0\x09\0\0\0\0\0\0\0"s);
}

BOOST_AUTO_TEST_CASE(the_greeting_of_release_0_1_has_no_clock) {
  const auto released =
      "weft\1\0\x1e\0"
      "\1\0\2\0\3\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\1\0n\1\0d\x08\0\0\0"s;
  BOOST_TEST(encode(std::get<hello>(must(decode(released)))) ==
             encode(hello{1, 2, 3, 4, "n", "d", 8, 0}));
}

BOOST_AUTO_TEST_CASE(a_message_cut_short_is_refused_and_a_later_versions_tail_is_ignored) {
  const auto whole = encode(request{connection_id{1}, endpoint_id{2}, 3, true, "lane"});
  BOOST_TEST(must(expected_bytes(whole)) == whole.size());
  for (auto size = prefix_bytes; size < whole.size(); ++size) {
    BOOST_TEST(code_of(decode(whole.substr(0, size))) == errc::protocol_error);
  }
  BOOST_TEST(std::get<request>(must(decode(whole + "more"))).channel == "lane");
}

BOOST_AUTO_TEST_CASE(a_stranger_is_known_by_its_first_byte_and_a_huge_length_by_its_prefix) {
  BOOST_TEST(code_of(expected_bytes("G")) == errc::protocol_error);
  BOOST_TEST(must(expected_bytes("weft\1\0\0\x08"s)) == prefix_bytes + max_body_bytes);
  BOOST_TEST(code_of(expected_bytes("weft\1\0\1\x08"s)) == errc::protocol_error);
  BOOST_TEST(code_of(decode("weft\x63\0\0\0"s)) == errc::protocol_error);
  BOOST_TEST(code_of(decode(encode(hello{.name = std::string(256, 'n')}))) == errc::protocol_error);
}

BOOST_AUTO_TEST_CASE(two_nodes_talk_exactly_when_their_versions_overlap) {
  BOOST_TEST(code_of(check_compatible({1, 2}, {2, 3})) == errc::none);
  const auto refusal = test::error_of(check_compatible({1, 2}, {3, 4}));
  BOOST_TEST(refusal.code() == errc::incompatible_peer);
  BOOST_TEST(test::mentions(refusal, "versions 3 to 4 and this node 1 to 2"));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail::handshake
