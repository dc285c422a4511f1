#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

namespace weft::test {
namespace {

BOOST_AUTO_TEST_SUITE(status)

BOOST_AUTO_TEST_CASE(the_one_failing_peer_among_200_is_found_from_outside) {
  auto options = test_options();
  options.name = "hub";
  options.domain.auth_key = must(generate_key());
  const auto hub = node{options};
  const auto spokes = node{options};
  const auto where = spokes.listen();
  const auto vacant = vacant_address();
  auto held = std::vector<endpoint>{};
  while (held.size() < 200) {
    held.push_back(held.size() == 123 ? must(hub->connect(vacant)) : hub.connect(where));
  }
  must(held[123].send(checked_id, pattern({}, kib)));
  eventually(
      [&] { return held[123].info().last_error && held[123].info().send_backlog_bytes != 0; });

  const auto seen = must(query_status(hub.listen(), options));
  BOOST_TEST(seen.name == "hub");
  BOOST_TEST(seen.actors.size() == hub->actors().size());
  BOOST_TEST_REQUIRE(seen.peers.size() == 200U);
  BOOST_TEST(std::ranges::count(seen.peers, endpoint_status::connected, &endpoint_info::status) ==
             199);
  const auto& failing = seen.peers[123];
  BOOST_TEST(to_string(failing.peer_address) == vacant);
  BOOST_TEST(
      (failing.last_error.code() == errc::unreachable && mentions(failing.last_error, vacant)));
  BOOST_TEST(failing.send_backlog_bytes >= kib);
  BOOST_TEST((seen.peers[0].encrypted && seen.peers[0].session_id == held[0].info().session_id));
  BOOST_TEST(hub->peers().size() == 200U); // Asking makes no endpoint.
  BOOST_TEST(hub.metric("weft_dropped_connections_total") == 0U);
}

BOOST_AUTO_TEST_CASE(a_node_answers_only_those_who_could_connect_and_only_if_it_may) {
  auto options = runtime_options{.domain = {.auth_key = must(generate_key())}};
  const auto open = node{options};
  const auto where = open.listen();
  BOOST_TEST(code_of(query_status(where)) == errc::authentication_failed);
  BOOST_TEST(code_of(query_status(where, {.domain = {.auth_key = must(generate_key())}})) ==
             errc::authentication_failed);
  options.answer_status = false;
  BOOST_TEST(mentions(error_of(query_status(node{options}.listen(), options)), "answer_status"));
  BOOST_TEST(code_of(query_status(vacant_address())) == errc::unreachable);
}

BOOST_AUTO_TEST_CASE(a_node_that_does_not_turn_is_given_up_at_the_deadline) {
  const auto frozen = node{{.threads = threading::host_turned}};
  BOOST_TEST(code_of(query_status(frozen.listen(), {.handshake_timeout = std::chrono::milliseconds{
                                                        50}})) == errc::timed_out);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
