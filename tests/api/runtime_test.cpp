#include <algorithm>
#include <fstream>
#include <set>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

runtime_options allowing(std::vector<transport> kinds) {
  auto options = test_options();
  options.transports = std::move(kinds);
  return options;
}

transport link_between(const runtime_options& dialling, const runtime_options& listening,
                       const std::string& host = "127.0.0.1") {
  const auto server = node{listening};
  const auto client = node{dialling};
  const auto bound = must(server->listen(host + ":0"));
  const auto peer = must(client->connect(host + ":" + std::to_string(bound.port)));
  BOOST_TEST(!deliver(peer, checked_id, pattern({})));
  BOOST_TEST(server.await(event_kind::connected).endpoint.info().link == peer.info().link);
  return peer.info().link;
}

boost::test_tools::assertion_result has_ipv6_loopback(boost::unit_test::test_unit_id /*unit*/) {
  auto interfaces = std::ifstream{"/proc/net/if_inet6"};
  auto answer = boost::test_tools::assertion_result{false};
  for (auto word = std::string{}; interfaces >> word;) {
    answer = answer || word == "00000000000000000000000000000001";
  }
  answer.message() << "this machine has no ::1";
  return answer;
}

const auto malformed_addresses = std::vector<std::string>{
    "",         "7400",     "localhost", "localhost:", ":7400",        "localhost:65536",
    "::1:7400", "[::1:740", "[::1]",     "[]:7400",    "localhost:-1", "localhost:74x"};

} // namespace

BOOST_AUTO_TEST_SUITE(setting_up)

BOOST_AUTO_TEST_CASE(an_address_goes_to_text_and_back) {
  BOOST_TEST((must(address::parse("[::1]:7400")) == address{"::1", 7400}));
  for (const auto* text : {"store-1:7400", "127.0.0.1:0", "[::1]:65535"}) {
    BOOST_TEST(to_string(must(address::parse(text))) == text);
  }
}

BOOST_AUTO_TEST_CASE(a_malformed_address_is_refused_at_once_and_quoted) {
  const auto host = node{};
  for (const auto& text : malformed_addresses) {
    BOOST_TEST_INFO_SCOPE('"' << text << '"');
    const auto failure = error_of(address::parse(text));
    BOOST_TEST_REQUIRE(failure.code() == errc::invalid_address);
    BOOST_TEST(mentions(failure, text));
    BOOST_TEST(code_of(host->listen(text)) == errc::invalid_address);
    BOOST_TEST(code_of(host->connect(text)) == errc::invalid_address);
  }
}

BOOST_AUTO_TEST_CASE(a_peer_is_reached_by_ipv4_address_or_by_name) {
  for (const auto kind : {transport::shm, transport::tcp}) {
    BOOST_TEST(link_between(allowing({kind}), allowing({kind}), "127.0.0.1") == kind);
    BOOST_TEST(link_between(allowing({kind}), allowing({kind}), "localhost") == kind);
  }
}

BOOST_AUTO_TEST_CASE(a_peer_is_reached_by_ipv6_address,
                     *boost::unit_test::precondition(has_ipv6_loopback)) {
  for (const auto kind : {transport::shm, transport::tcp}) {
    BOOST_TEST(link_between(allowing({kind}), allowing({kind}), "[::1]") == kind);
  }
}

BOOST_AUTO_TEST_CASE(the_link_is_the_most_preferred_one_that_both_sides_allow) {
  const auto shm_first = allowing({transport::shm, transport::tcp});
  const auto tcp_first = allowing({transport::tcp, transport::shm});
  BOOST_TEST(link_between({}, {}) == transport::shm);
  BOOST_TEST(link_between(tcp_first, tcp_first) == transport::tcp);
  BOOST_TEST(link_between(shm_first, allowing({transport::tcp})) == transport::tcp);
  BOOST_TEST(link_between(tcp_first, allowing({transport::shm})) == transport::shm);
}

BOOST_AUTO_TEST_CASE(without_a_common_transport_nothing_is_sent_and_the_error_says_so) {
  const auto server = node{allowing({transport::shm})};
  const auto client = node{allowing({transport::tcp})};
  const auto where = server.listen();
  auto peer = endpoint{};
  const auto done = outcome{};
  client.on_shard([&] {
    peer = must(client->connect(where));
    must(peer.send(checked_id, pattern({}), done));
  });
  eventually([&] { return static_cast<bool>(peer.info().last_error); });
  BOOST_TEST(peer.info().last_error.code() == errc::transport_unavailable);
  BOOST_TEST(mentions(peer.info().last_error, "tcp"));

  peer.close(0s);
  BOOST_TEST(done.wait().code() == errc::not_sent);
  BOOST_TEST(server.received().get().messages == 0U);
}

BOOST_AUTO_TEST_CASE(a_runtime_starts_exactly_when_its_transport_probes_as_usable) {
  auto kinds = std::set<transport>{};
  for (const auto& report : probe_transports()) {
    BOOST_TEST_INFO_SCOPE(report.kind);
    kinds.insert(report.kind);
    auto named = runtime_options{};
    must(set_option(named, "transports", to_string(report.kind)));
    BOOST_TEST((named.transports == std::vector{report.kind}));
    const auto failure = error_of(runtime::start(allowing({report.kind})));
    BOOST_TEST(failure.code() == (report.usable ? errc::none : errc::transport_unavailable));
    BOOST_TEST(report.reason.empty() == report.usable);
    if (!report.usable) {
      BOOST_TEST(!report.remedy.empty());
      BOOST_TEST(mentions(failure, report.reason));
      BOOST_TEST(mentions(failure, report.remedy));
    }
  }
  BOOST_TEST((kinds == std::set{transport::shm, transport::verbs, transport::ud, transport::tcp}));
  auto misnamed = runtime_options{};
  BOOST_TEST(code_of(set_option(misnamed, "transports", "pigeon")) == errc::invalid_argument);
}

BOOST_AUTO_TEST_CASE(an_option_out_of_range_is_refused_by_name) {
  const auto cases = std::vector<std::pair<std::string, runtime_options>>{
      {"name", {.name = std::string(256, 'n')}},
      {"transports", {.transports = {}}},
      {"transports", {.transports = {transport::none}}},
      {"shards", {.shards = 0}},
      {"shards", {.shards = 257}},
      {"spin", {.spin = -1ns}},
      {"window_bytes", {.window_bytes = 64 * kib}},
      {"window_bytes", {.window_bytes = 192 * kib}},
      {"window_bytes", {.window_bytes = 128 * mib}},
      {"headroom_bytes", {.headroom_bytes = 4097}},
      {"link_timeout", {.link_timeout = 0s}},
      {"session_timeout", {.session_timeout = -1s}},
      {"handshake_timeout", {.handshake_timeout = 0s}},
  };
  for (const auto& [name, options] : cases) {
    const auto failure = error_of(runtime::start(options));
    BOOST_TEST_INFO_SCOPE(name << ": " << failure.message());
    BOOST_TEST(failure.code() == errc::invalid_argument);
    BOOST_TEST(mentions(failure, name));
  }
}

BOOST_AUTO_TEST_CASE(names_of_255_bytes_work_and_longer_ones_are_refused) {
  const auto longest = std::string(255, 'n');
  auto options = test_options();
  options.name = longest;
  options.window_bytes = 64 * mib;
  const auto host = node{options};
  const auto inner = must(host->open_domain({.name = longest}));
  const auto where = to_string(must(inner.listen("127.0.0.1:0")));
  const auto peer = must(inner.connect(where, {.channel = longest}));
  await_link(peer);
  BOOST_TEST(peer.info().peer_name == longest);
  BOOST_TEST(peer.info().channel == longest);

  BOOST_TEST(code_of(inner.connect(where, {.channel = longest + "n"})) == errc::invalid_argument);
  BOOST_TEST(code_of(host->open_domain({.name = longest + "n"})) == errc::invalid_argument);
  BOOST_TEST(code_of(host->open_domain({})) == errc::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_busy_port_is_an_error_until_its_owner_has_gone) {
  auto owner = node{};
  const auto other = node{};
  const auto where = owner.listen();
  const auto failure = error_of(other->listen(where));
  BOOST_TEST(failure.code() == errc::address_in_use);
  BOOST_TEST(mentions(failure, where));
  BOOST_TEST(code_of(runtime::start({.metrics_address = where})) == errc::address_in_use);

  const auto peer = other.connect(where);
  owner.stop();
  BOOST_TEST(other.listen(where) == where);
}

BOOST_AUTO_TEST_CASE(a_stopped_listener_frees_its_port_at_once_and_its_sessions_go_on) {
  const auto pair = connected_pair{};
  const auto bound = must(address::parse(pair.server_address));
  BOOST_TEST(pair.to_server.info().peer_is_local);
  BOOST_TEST(code_of(pair.client->stop_listening(bound)) == errc::invalid_address);
  for (auto round = 0; round < 100; ++round) {
    must(pair.server->stop_listening(bound));
    BOOST_TEST(pair.server.listen(pair.server_address) == pair.server_address);
  }
  must(pair.server->stop_listening(bound));
  BOOST_TEST(code_of(pair.server->stop_listening(bound)) == errc::invalid_address);

  BOOST_TEST(!deliver(pair.to_server, checked_id, pattern({})));
  const auto late = must(pair.client->connect(pair.server_address));
  BOOST_TEST(code_of(late.call(spare_id, {}, {.fail_fast = true}).wait()) == errc::not_sent);
}

BOOST_AUTO_TEST_CASE(listening_beyond_loopback_has_to_be_asked_for) {
  const auto host = node{};
  for (const auto* everywhere : {"0.0.0.0:0", "[::]:0"}) {
    const auto failure = error_of(host->listen(everywhere));
    BOOST_TEST(failure.code() == errc::invalid_argument);
    BOOST_TEST(mentions(failure, "unauthenticated"));
  }
}

BOOST_AUTO_TEST_CASE(metrics_are_served_only_where_asked) {
  BOOST_TEST(!must(runtime::start()).metrics_address().has_value());
  BOOST_TEST(code_of(runtime::start({.metrics_address = "nowhere"})) == errc::invalid_address);
  const auto served = must(runtime::start({.metrics_address = "127.0.0.1:0"})).metrics_address();
  BOOST_TEST(served.value_or(address{}).host == "127.0.0.1");
  BOOST_TEST(served.value_or(address{}).port != 0);
}

BOOST_AUTO_TEST_CASE(assigning_over_a_runtime_stops_the_old_one) {
  auto held = must(runtime::start(test_options()));
  const auto old_shard = held.shard();
  const auto where = to_string(must(held.listen("127.0.0.1:0")));
  held = must(runtime::start(test_options()));
  BOOST_TEST(code_of(old_shard.post([] {})) == errc::closed);
  BOOST_TEST(code_of(held.listen(where)) == errc::none);
}

BOOST_AUTO_TEST_CASE(the_actor_tree_lists_parents_first_and_an_actor_for_each_endpoint) {
  auto options = test_options();
  options.shards = 2;
  const auto pair = connected_pair{options, {.shard = 1}};
  const auto is_running = [](const auto& actor) { return actor.status == actor_status::running; };
  eventually([&] { return std::ranges::all_of(pair.client->actors(), is_running); });

  auto seen = std::set<std::string>{};
  for (const auto& actor : pair.client->actors()) {
    BOOST_TEST_INFO_SCOPE(actor.path);
    const auto parent = actor.path.substr(0, actor.path.rfind('/'));
    BOOST_TEST((actor.path == "runtime" || seen.contains(parent)));
    BOOST_TEST(seen.insert(actor.path).second);
    BOOST_TEST(actor.restarts == 0U);
    BOOST_TEST(actor.last_error.code() == errc::none);
  }
  const auto is_the_endpoint = [](const std::string& path) {
    return path.starts_with("runtime/shard-1/endpoints/endpoint-");
  };
  BOOST_TEST(seen.contains("runtime/shard-0/endpoints"));
  BOOST_TEST(std::ranges::count_if(seen, is_the_endpoint) == 1);
  BOOST_TEST(pair.client.endpoint_actors() == 1U);
}

BOOST_AUTO_TEST_SUITE_END()
