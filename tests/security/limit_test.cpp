#include <list>

#include <boost/test/unit_test.hpp>

#include "security/raw_peer.hpp"

namespace weft::test {
namespace {

runtime_options limited(std::size_t runtime_options::*limit, std::size_t value) {
  auto options = test_options();
  options.*limit = value;
  return options;
}

BOOST_AUTO_TEST_SUITE(limits)

BOOST_AUTO_TEST_CASE(endpoints_past_the_limit_are_refused_at_either_end_until_one_closes) {
  const auto small = node{limited(&runtime_options::max_endpoints, 2)};
  const auto other = node{};
  const auto where = small.listen();
  const auto first = other.connect(where);
  const auto second = other.connect(where);

  const auto remote = refusal_of(other, where);
  BOOST_TEST((remote.code() == errc::limit_reached && mentions(remote, "max_endpoints of 2")));
  BOOST_TEST(small.metric("weft_refused_peers_total", {{"reason", "limit"}}) != 0U);
  BOOST_TEST(mentions(error_of(small->connect(other.listen())), "max_endpoints of 2"));
  relink(other, first); // Those that it has can still resume.

  second.close();
  eventually([&] { return small->peers().size() == 1; });
  BOOST_TEST(other.connect(where).info().status == endpoint_status::connected);
}

BOOST_AUTO_TEST_CASE(regions_and_grants_past_the_limit_are_refused_until_one_closes) {
  const auto pair = connected_pair{limited(&runtime_options::max_regions, 2)};
  const auto first = must(pair.server->allocate_region(kib));
  const auto lent = must(first.grant(pair.to_client, 0, 8, rights::remote_read));
  const auto refusal = error_of(pair.server->allocate_region(kib));
  BOOST_TEST((refusal.code() == errc::limit_reached && mentions(refusal, "max_regions")));
  BOOST_TEST(code_of(first.grant(pair.to_client, 8, 8, rights::remote_read)) ==
             errc::limit_reached);
  must(lent.revoke().wait());
  BOOST_TEST(code_of(pair.server->allocate_region(kib)) == errc::none);
}

BOOST_AUTO_TEST_CASE(receives_past_the_limit_are_refused_until_one_completes) {
  auto bytes = byte_vector(8);
  const auto pair = connected_pair{limited(&runtime_options::max_receives, 2)};
  const auto post = [&] {
    return pair.server->receive(bytes).then([](const result<receipt>& /*got*/) {});
  };
  must(post());
  must(post());
  const auto refusal = error_of(post());
  BOOST_TEST((refusal.code() == errc::limit_reached && mentions(refusal, "max_receives")));
  must(pair.to_server.post(pattern({})).wait());
  BOOST_TEST(code_of(post()) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_message_past_the_limit_is_refused_before_anything_is_packed) {
  const auto pair = connected_pair{};
  const auto refusal = error_of(pair.to_server.send_packed(
      spare_id, max_message_bytes + 1, [](auto /*bytes*/) { fail("it packed"); }));
  BOOST_TEST((refusal.code() == errc::message_too_large && mentions(refusal, "1 TiB")));
}

BOOST_AUTO_TEST_CASE(silent_strangers_past_the_limit_make_way_for_a_real_client) {
  auto options = limited(&runtime_options::max_handshakes, 8);
  options.handshake_timeout = stretched(std::chrono::seconds{2});
  const auto server = node{options};
  const auto where = server.listen();
  auto strangers = std::list<raw_peer>{};
  while (strangers.size() < 24) {
    strangers.emplace_back(where);
  }
  const auto client = node{};
  const auto peer = must(client->connect(where));
  eventually([&] {
    BOOST_TEST_REQUIRE(server.metric("weft_handshakes") <= 8U);
    return peer.info().status == endpoint_status::connected;
  });
  BOOST_TEST(server.metric("weft_refused_peers_total", {{"reason", "limit"}}) >= 17U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
