// Addresses, classes, partitions and routes, as fabrics have them.

#include <net/if.h>

#include <cstdlib>

#include <boost/test/unit_test.hpp>

#include "support/card.hpp"
#include "support/node.hpp"
#include "transport/verbs/ip_routes.hpp"

namespace weft::test {
namespace {

/// What the card is asked for one link.
card::requests link_with(const card::profile& acted, const rdma_options& wanted) {
  const auto card = card::acting_as{acted};
  auto options = one_port_options();
  options.rdma = wanted;
  const auto pair = connected_pair{options};
  BOOST_TEST(!deliver(pair.to_server, checked_id, pattern({})));
  return card::asked();
}

port_report first_port(const card::profile& acted, const rdma_options& wanted = {}) {
  const auto card = card::acting_as{acted};
  const auto verbs = probe_transports({.rdma = wanted})[1];
  BOOST_TEST(verbs.usable == verbs.ports.at(0).usable);
  BOOST_TEST(verbs.usable == verbs.remedy.empty());
  return verbs.ports.at(0);
}

BOOST_AUTO_TEST_SUITE(fabrics)

BOOST_AUTO_TEST_CASE(roce_is_in_the_lossless_class_unless_the_options_say_otherwise) {
  const auto by_default = link_with({}, {});
  BOOST_TEST(by_default.paths.at(0).grh.traffic_class == 106);
  BOOST_TEST(by_default.made_ready.at(0).timeout == 16);
  BOOST_TEST(by_default.made_ready.at(0).rnr_retry == 7);

  auto options = runtime_options{};
  for (const auto& [key, text] : std::map<std::string, std::string>{{"traffic_class", "0xa0"},
                                                                    {"service_level", "5"},
                                                                    {"retry_timeout", "1s"},
                                                                    {"retry_count", "3"}}) {
    must(set_option(options, "rdma." + key, text));
  }
  const auto chosen = link_with({}, options.rdma);
  BOOST_TEST((chosen.paths.at(0).grh.traffic_class == 160 && chosen.paths.at(0).sl == 5));
  BOOST_TEST((chosen.made_ready.at(0).timeout == 18 && chosen.made_ready.at(0).retry_cnt == 3));
}

BOOST_AUTO_TEST_CASE(infiniband_takes_a_full_membership_or_the_partition_that_is_named) {
  auto acted = card::named("connectx-ib");
  acted.partitions = {0x7fff, 0, 0x8001, 0x0002, 0x8002};
  BOOST_TEST(link_with(acted, {}).partitions.at(0) == 2);
  BOOST_TEST(link_with(acted, {.partition_key = 2}).partitions.at(0) == 4);
  BOOST_TEST(link_with(acted, {.partition_key = 0xffff}).partitions.at(0) == 0);
  BOOST_TEST(first_port(acted, {.partition_key = 3}).reason == "it is not in the partition");
}

BOOST_AUTO_TEST_CASE(of_two_fabrics_with_one_prefix_the_right_one_is_found_and_remembered) {
  const auto card = card::acting_as{card::named("connectx-ib")};
  auto on_the_second = test_options();
  on_the_second.devices = {probe_transports()[1].ports.at(1).name};
  const auto server = node{};
  const auto client = node{on_the_second};
  const auto where = server.listen();
  const auto first = client.connect(where);
  BOOST_TEST(card::asked().queue_pairs.size() == 4U); // The acceptor's first guess was wrong.
  BOOST_TEST(client.metric("weft_failed_dials_total") == 0U);
  const auto second = client.connect(where);
  BOOST_TEST(card::asked().queue_pairs.size() == 6U);
}

BOOST_AUTO_TEST_CASE(a_containers_address_on_the_same_card_is_never_offered) {
  const auto asked = link_with({.has_container = true}, {});
  BOOST_TEST(asked.paths.size() == 2U);
  BOOST_TEST(std::ranges::count(asked.paths, 200, [](auto& each) { return each.grh.sgid_index; }) ==
             0);
  const auto index = asked.paths.at(0).grh.sgid_index;
  BOOST_TEST(first_port({}, {.gid_index = index}).gids.size() == 1U);
  BOOST_TEST(first_port({}, {.gid_index = 0}).remedy == "leave that option out");
  BOOST_TEST(!first_port({.has_container = true}, {.gid_index = 200}).usable);
}

BOOST_AUTO_TEST_CASE(a_port_says_how_fast_it_is_and_why_it_cannot_be_used) {
  BOOST_TEST(first_port(card::named("connectx-ib")).speed_gbps == 400);
  BOOST_TEST(first_port(card::named("connectx-roce")).notes.empty());
  BOOST_TEST(first_port(card::named("broadcom")).notes.at(0).starts_with("no memory windows"));
  BOOST_TEST(first_port(card::named("e810")).notes.size() == 3U);
  BOOST_TEST(first_port({.kernel_copies_at_fork = false}).notes.at(0).ends_with("FORK_SAFE=1"));
  BOOST_TEST(first_port({.state = IBV_PORT_DOWN}).reason == "it is not active");
  BOOST_TEST(first_port({.state = IBV_PORT_INIT}).remedy.ends_with("opensm"));
  BOOST_TEST(first_port({.protocol = IBV_TRANSPORT_IWARP}).reason.starts_with("it speaks iWARP"));
  const auto card = card::acting_as{{.protocol = IBV_TRANSPORT_UNSPECIFIED}};
  BOOST_TEST(mentions(error_of(runtime::start(test_options())), "EFA"));
}

BOOST_AUTO_TEST_SUITE_END()

// It runs in a network namespace of its own.
BOOST_AUTO_TEST_SUITE(source_routes, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_port_is_asked_about_with_its_own_address_and_interface) {
  const auto* const commands = R"(ip -batch - <<END
link add one type veth peer name two
link set one up
link set two up
address add 192.0.2.1/24 dev one
address add 192.0.2.2/24 dev two
route add 203.0.113.0/24 via 192.0.2.254 dev one
route add 203.0.113.8/29 via 192.0.2.254 dev two table 7
rule add from 192.0.2.2 table 7
END)";
  BOOST_TEST_REQUIRE(std::system(commands) == 0); // NOLINT(concurrency-mt-unsafe)
  const auto gid = [](const char* text) { return *detail::gid_of(text); };
  const auto prefix = [&](const char* interface, const char* own, const char* peer) {
    const auto source =
        detail::port_gid{.value = gid(own), .interface = ::if_nametoindex(interface)};
    return detail::route_prefix(source, gid(peer)).value_or(-1);
  };
  // An unbound socket would leave from the first port for all of these.
  BOOST_TEST((detail::default_source_for(gid("203.0.113.9")) == gid("192.0.2.1")));
  BOOST_TEST(prefix("one", "192.0.2.1", "192.0.2.9") == 24);
  BOOST_TEST(prefix("two", "192.0.2.2", "192.0.2.9") == 24);
  BOOST_TEST(prefix("one", "192.0.2.1", "203.0.113.9") == 24);
  BOOST_TEST(prefix("two", "192.0.2.2", "203.0.113.9") == 29);
  BOOST_TEST(prefix("two", "192.0.2.2", "203.0.113.1") == -1);
  BOOST_TEST(prefix("one", "192.0.2.1", "198.51.100.1") == -1);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
