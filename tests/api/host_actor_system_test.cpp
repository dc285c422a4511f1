#include <boost/test/unit_test.hpp>
#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <weft/actors.hpp>

#include "memory/pages.hpp"
#include "support/node.hpp"

using namespace weft;
using namespace weft::test;

BOOST_AUTO_TEST_SUITE(host_actor_system)

BOOST_AUTO_TEST_CASE(runtimes_come_and_go_in_the_hosts_system_beside_its_own_actors) {
  auto config = caf::actor_system_config{};
  auto system = caf::actor_system{config};
  const auto heard = watched<std::vector<std::uint32_t>>{};
  // With an argument, since without one CAF 0.17 dereferences a null pointer to an empty tuple.
  const auto hosts_own = system.spawn(
      [](const watched<std::vector<std::uint32_t>>& log) -> caf::behavior {
        return {[log](std::uint32_t index) { log.with([=](auto& all) { all.push_back(index); }); }};
      },
      heard);

  for (auto round = std::uint32_t{0}; round < 2; ++round) {
    const auto ids_before = system.latest_actor_id();
    const auto server = must(start_runtime(system, test_options()));
    const auto client = must(start_runtime(system, test_options()));
    server.on_message(spare_id, [hosts_own](weft::message arrived) {
      portable::send(hosts_own, label_of(arrived.bytes()).index);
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

BOOST_AUTO_TEST_CASE(unmap_events_reach_an_actor_and_wait_for_the_next_if_it_has_exited) {
  using listener = caf::typed_actor<portable::signature<batch<unmap_event>>>;
  auto config = caf::actor_system_config{};
  auto system = caf::actor_system{config};
  const auto owner = must(start_runtime(system, test_options()));
  const auto queue = must(owner.open_unmap_queue());
  const auto heard = watched<std::vector<std::uint64_t>>{};
  for (std::uint64_t round = 0; round < 2; ++round) {
    const listener subscriber = system.spawn(
        [](const watched<std::vector<std::uint64_t>>& log) -> listener::behavior_type {
          return {[log](const batch<unmap_event>& events) {
            for (const auto& event : events.items()) {
              log.with([&](auto& all) { all.push_back(event.cookie); });
            }
          }};
        },
        heard);
    queue.subscribe(to_actor(subscriber));
    must(queue.watch(pages{page}.bytes(), 2 * round));
    heard.until([=](const auto& all) { return all.size() > 2 * round; });
    caf::anon_send_exit(subscriber, caf::exit_reason::kill);
    caf::scoped_actor {
      system
    } -> wait_for(subscriber);
    must(queue.watch(pages{page}.bytes(), 2 * round + 1));
  }
  BOOST_TEST(heard.get() == (std::vector<std::uint64_t>{0, 1, 2}));
  eventually([&] { return queue.poll().value_or(unmap_event{}).cookie == 3; });
}

BOOST_AUTO_TEST_SUITE_END()
