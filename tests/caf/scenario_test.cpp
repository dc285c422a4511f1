#include <atomic>
#include <thread>

#include "rig.hpp"

namespace weft::test {
namespace {

using doubler = caf::typed_actor<portable::signature<std::int32_t, std::int32_t>>;
using transcript = std::vector<std::string>;

/// The client dials both of the others, and those know each other only through it.
template <class Module>
struct three_nodes {
  void connect() {
    const auto typed = server.system.spawn([]() -> doubler::behavior_type {
      return {[](std::int32_t number) { return 2 * number; }};
    });
    typed_port = server.publish(typed);
    far = client.reach(server.publish(server.system.spawn(servant)));
    twice = client.template reach<doubler>(typed_port);
    other = client.reach(third.publish(third.system.spawn(servant)));
  }

  caf::actor spawn_at(const caf::actor& parent) {
    return must(client.template ask<caf::actor>(parent, caf::spawn_atom_v));
  }

  void sync(const caf::actor& with) { must(client.template ask<std::string>(with, std::string{})); }

  void play_requests(transcript& seen) {
    auto& self = client.self;
    seen.push_back(std::to_string(must(client.template ask<std::int32_t>(twice, 21))));
    const auto counter = spawn_at(far);
    for (std::int32_t number = 0; number < 100; ++number) {
      self->send(counter, caf::put_atom_v, number, std::string(number == 50 ? 100 * kib : 8, 'x'));
    }
    seen.push_back(
        std::to_string(must(client.template ask<std::int32_t>(counter, caf::get_atom_v))));
    self->request(counter, 1ms, caf::flush_atom_v)
        .receive([&](bool /*any*/) { seen.emplace_back("an answer"); },
                 [&](const caf::error& why) { seen.push_back(to_string(why)); });
    self->send_exit(counter, caf::exit_reason::user_shutdown);
  }

  void play_third_node(transcript& seen) {
    const auto passed = spawn_at(far);
    const auto watcher = spawn_at(other);
    seen.push_back(must(client.template ask<std::string>(watcher, caf::forward_atom_v, passed,
                                                         std::string{"by way of the third"})));
    must(client.template ask<bool>(watcher, caf::join_atom_v, passed,
                                   caf::actor_cast<caf::actor>(client.self)));
    client.self->send(passed, caf::close_atom_v, std::string{"watched from afar"});
    seen.push_back(client.template next<std::string>());
    client.self->send_exit(watcher, caf::exit_reason::user_shutdown);
  }

  void play_links(transcript& seen) {
    auto& self = client.self;
    const auto linked = spawn_at(far);
    self->link_to(linked);
    sync(linked);
    self->send(linked, caf::close_atom_v, std::string{"it ends first"});
    const auto exit = client.template next<caf::exit_msg>();
    seen.push_back(to_string(exit.reason) + (exit.source == linked ? "" : " from another"));

    const auto follower = spawn_at(far);
    const auto freed = spawn_at(far);
    self->monitor(follower);
    const auto leader = client.system.spawn(servant);
    for (const auto& [to, is_linked] : {std::pair{follower, true}, {freed, true}, {freed, false}}) {
      must(client.template ask<bool>(leader, caf::open_atom_v, to, is_linked));
      sync(to); // caf::io echoes a link, and an echo that crosses the unlink makes it again.
    }
    self->send(leader, caf::close_atom_v, std::string{"the leader ends"});
    seen.push_back(to_string(client.template next<caf::down_msg>().reason));
    seen.push_back(must(client.template ask<std::string>(freed, std::string{"unlinked"})));
    self->monitor(freed);
    self->send_exit(freed, caf::exit_reason::kill);
    seen.push_back(to_string(client.template next<caf::down_msg>().reason));
  }

  transcript play() {
    auto seen = transcript{};
    play_requests(seen);
    play_third_node(seen);
    play_links(seen);
    sync(far);
    if constexpr (std::is_same_v<Module, middleman>) {
      BOOST_TEST_REQUIRE(!client.has_mail()); // caf::io sometimes gives a link's exit twice.
    }
    return seen;
  }

  caf_node<Module> server;
  caf_node<Module> third;
  caf_node<Module> client;
  std::uint16_t typed_port = 0;
  caf::actor far;
  caf::actor other;
  doubler twice;
};

template <class Module>
transcript play_once() {
  auto nodes = three_nodes<Module>{};
  nodes.connect();
  auto seen = nodes.play();
  const auto mistyped = nodes.client.network().remote_actor("127.0.0.1", nodes.typed_port);
  seen.push_back(std::to_string(mistyped ? 0 : mistyped.error().code()));
  return seen;
}

BOOST_AUTO_TEST_SUITE(scenario)

BOOST_AUTO_TEST_CASE(weft_gives_the_results_of_caf_io) {
  const auto expected = play_once<caf::io::middleman>();
  BOOST_TEST(expected.at(1) == "100");
  BOOST_TEST(expected.at(7) == "unlinked");
  BOOST_TEST(play_once<middleman>() == expected, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(weft_gives_them_again_through_a_thousand_cuts) {
  auto expected = play_once<caf::io::middleman>();
  expected.pop_back();
  const auto accepted = watched<std::vector<endpoint>>{};
  auto nodes = three_nodes<middleman>{};
  for (auto* listening : {&nodes.server, &nodes.third}) {
    listening->network().runtime().on_accept([accepted](const endpoint& peer) {
      accepted.with([&](auto& all) { all.push_back(peer); });
      return true;
    });
  }
  nodes.connect();
  const auto sessions = std::array{accepted.get().front(), accepted.get().back()};
  const auto cuts = [&] { return sessions[0].info().reconnects + sessions[1].info().reconnects; };
  const auto cutter =
      std::jthread{[&, random = seeded_random()](const std::stop_token& stop) mutable {
        while (!stop.stop_requested()) {
          std::this_thread::sleep_for(pick(random, 0, 3000) * 1us);
          if (const auto& victim = sessions.at(pick(random, 0, 1));
              victim.status() == endpoint_status::connected) {
            victim.drop_link();
          }
        }
      }};
  while (cuts() < scaled(1000)) {
    BOOST_TEST_REQUIRE(nodes.play() == expected, boost::test_tools::per_element());
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
