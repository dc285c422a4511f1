// No amount of the host's work on a shard silences that shard's heartbeats.

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

/// The server has work pending on a second endpoint, so it gives that link up after a short
/// silence. Each test gives the client's shard twice that much work at once.
struct watched_client : connected_pair {
  static constexpr std::size_t flood = 1200;

  static runtime_options impatient() {
    auto options = test_options();
    options.link_timeout = stretched(300ms);
    return options;
  }

  watched_client() : connected_pair{impatient()} {
    pause(client, bystander);
    must(server.await(event_kind::connected, 2).endpoint.send(checked_id, pattern({}), pending));
  }

  [[nodiscard]] auto slow_step() const {
    return [steps = steps](const auto&... /*anything*/) {
      dawdle(2 * impatient().link_timeout / flood);
      steps.add();
    };
  }

  void check_no_link_was_lost() const {
    steps.reach(flood);
    bystander.resume_delivery();
    pending.must_succeed();
    BOOST_TEST(server.history() == "connected connected");
    BOOST_TEST(client.history() == "connected connected");
  }

  endpoint bystander = client.connect(server_address);
  outcome pending;
  occurrences steps;
};

BOOST_FIXTURE_TEST_SUITE(floods, watched_client)

BOOST_AUTO_TEST_CASE(a_flood_of_slow_handlers_costs_no_link) {
  client->on_message(spare_id, slow_step());
  server.on_shard([&] {
    for (std::size_t sent = 0; sent < flood; ++sent) {
      must(to_client.send(spare_id, {}));
    }
  });
  check_no_link_was_lost();
}

BOOST_AUTO_TEST_CASE(a_flood_of_slow_completions_costs_no_link) {
  server->on_message(spare_id, [](message /*quick*/) {});
  client.on_shard([&] {
    for (std::size_t sent = 0; sent < flood; ++sent) {
      must(to_server.send(spare_id, {}, slow_step()));
    }
  });
  check_no_link_was_lost();
}

BOOST_AUTO_TEST_CASE(a_flood_of_slow_tasks_costs_no_link) {
  client.on_shard([&] {
    for (std::size_t posted = 0; posted < flood; ++posted) {
      must(client->shard().post(slow_step()));
    }
  });
  check_no_link_was_lost();
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
