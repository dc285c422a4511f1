#include <array>

#include <boost/test/unit_test.hpp>

#include "transport/tls/credentials.hpp"
#include "transport/tls/tls_session.hpp"

namespace weft::detail {
namespace {

std::shared_ptr<tls_session> begin_with_key(char letter, role side) {
  auto options = domain_options{};
  options.auth_key = std::string(32, letter);
  return tls_session::begin(credentials::load(options).value(), side).value();
}

errc carry_flight(tls_session& from, tls_session& to) {
  auto records = from.output();
  auto plain = std::array<std::byte, 1>{};
  const auto opened = to.open(records, plain);
  from.consume(from.output().size());
  return opened ? errc::none : opened.error().code();
}

BOOST_AUTO_TEST_SUITE(tls_sessions)

BOOST_AUTO_TEST_CASE(two_ends_with_one_key_prove_themselves) {
  const auto dialler = begin_with_key('a', role::dialler);
  const auto acceptor = begin_with_key('a', role::acceptor);
  BOOST_TEST((carry_flight(*dialler, *acceptor) == errc::none));
  BOOST_TEST((carry_flight(*acceptor, *dialler) == errc::none));
  BOOST_TEST((carry_flight(*dialler, *acceptor) == errc::none));
  BOOST_TEST(dialler->established());
  BOOST_TEST(acceptor->established());
}

BOOST_AUTO_TEST_CASE(a_dialler_with_another_key_is_turned_away) {
  const auto dialler = begin_with_key('a', role::dialler);
  const auto acceptor = begin_with_key('b', role::acceptor);
  BOOST_TEST((carry_flight(*dialler, *acceptor) == errc::authentication_failed));
  BOOST_TEST(!acceptor->established());
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
