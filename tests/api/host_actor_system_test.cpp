#include <boost/test/unit_test.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>

#include <weft/actors.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;

BOOST_AUTO_TEST_SUITE(host_actor_system)

BOOST_AUTO_TEST_CASE(runtimes_come_and_go_in_the_hosts_system_beside_its_own_actors) {
  auto config = caf::actor_system_config{};
  auto system = caf::actor_system{config};
  const auto heard = watched<std::vector<std::uint32_t>>{};
  const auto hosts_own = system.spawn([heard]() -> caf::behavior {
    return {[heard](std::uint32_t index) { heard.with([=](auto& all) { all.push_back(index); }); }};
  });

  for (auto round = std::uint32_t{0}; round < 2; ++round) {
    const auto ids_before = system.latest_actor_id();
    const auto server = must(start_runtime(system, test_options()));
    const auto client = must(start_runtime(system, test_options()));
    server.on_message(spare_id, [hosts_own](weft::message arrived) {
      caf::anon_send(hosts_own, label_of(arrived.bytes()).index);
    });

    const auto peer = must(client.connect(to_string(must(server.listen("127.0.0.1:0")))));
    BOOST_TEST(deliver(peer, spare_id, pattern({0, round})).code() == errc::none);
    BOOST_TEST(heard.until([=](const auto& all) { return all.size() > round; }).back() == round);
    BOOST_TEST(system.latest_actor_id() > ids_before);
  }

  // The system's destructor would wait for ever for an actor that weft had left behind.
  caf::anon_send_exit(hosts_own, caf::exit_reason::user_shutdown);
  eventually([&] { return system.registry().running() == 0; });
}

BOOST_AUTO_TEST_SUITE_END()
