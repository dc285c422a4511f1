#include <boost/test/unit_test.hpp>

#include "api/runtime_core.hpp"
#include "support/footprint.hpp"
#include "support/node.hpp"
#include "unit/faulty_environment.hpp"

namespace weft::test {
namespace {

using detail::setup_step;

constexpr auto link_steps =
    std::array{setup_step::open, setup_step::join, setup_step::advance, setup_step::commit};

struct planned_faults {
  result<runtime> start(const runtime_options& options) {
    return detail::start_with_faults(options, plan);
  }

  void fail_at(setup_step step) {
    plan.fired = 0;
    plan.step = step;
  }

  detail::fault_plan plan;
};

BOOST_FIXTURE_TEST_SUITE(rollback, planned_faults)

BOOST_AUTO_TEST_CASE(a_start_that_fails_at_any_step_leaves_no_thread_descriptor_or_port) {
  auto options = test_options();
  options.shards = 2;
  options.metrics_address = vacant_address();
  must(start(options)); // Libraries keep some of what they open first.
  const auto before = footprint::now();
  for (const auto step : {setup_step::second_shard, setup_step::ports}) {
    fail_at(step);
    BOOST_TEST(mentions(error_of(start(options)), "a planned fault"));
    before.await_return();
  }
  fail_at(setup_step::none);
  BOOST_TEST(code_of(start(options)) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_domain_whose_ports_fail_leaves_its_name_free) {
  const auto owner = must(start(test_options()));
  fail_at(setup_step::ports);
  BOOST_TEST(code_of(owner.open_domain({"late"})) == errc::transport_unavailable);
  fail_at(setup_step::none);
  BOOST_TEST(code_of(owner.open_domain({"late"})) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_nic_that_fails_to_open_gives_its_key_back_and_leaves_no_actor) {
  const auto owner = must(start(test_options()));
  const auto scarce = must(owner.open_domain({"scarce", "", key_mode::scalable, 0, 1}));
  const auto actors = owner.actors().size();
  fail_at(setup_step::nic);
  BOOST_TEST(mentions(error_of(scarce.allocate_nic()), "a planned fault"));
  BOOST_TEST(owner.actors().size() == actors);
  fail_at(setup_step::none);
  BOOST_TEST(code_of(scarce.allocate_nic()) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_link_that_fails_at_any_step_at_either_end_is_undone_and_tried_again) {
  for (const bool at_server : {false, true}) {
    const auto faulty = node{must(start(test_options()))};
    const auto sound = node{};
    const auto& [server, client] = at_server ? std::tie(faulty, sound) : std::tie(sound, faulty);
    const auto peer = client.connect(server.listen());
    std::uint32_t sent = 0;
    must(peer.send(checked_id, pattern({0, sent++})));
    flush(peer);
    const auto before = footprint::now();
    for (const auto step : link_steps) {
      if (at_server && step == setup_step::advance && transport_under_test() != transport::verbs) {
        continue; // Only on verbs does the dialler wait for the acceptor to advance.
      }
      fail_at(step);
      peer.drop_link();
      eventually([&] { return plan.fired >= 2; });
      must(peer.send(checked_id, pattern({0, sent++})));
      fail_at(setup_step::none);
      flush(peer);
      before.await_return();
    }
    BOOST_TEST(server.await_messages(sent).messages == sent);
    BOOST_TEST(faulty.actor_restarts() == 0U);
  }
}

BOOST_AUTO_TEST_CASE(a_session_fails_over_keeps_its_link_through_failed_upgrades_and_comes_back) {
  const auto better = transport_under_test();
  const auto worse = better == transport::tcp ? transport::shm : transport::tcp;
  auto options = test_options();
  options.transports = {better, worse};
  const auto server = node{options};
  const auto client = node{must(start(options))};
  const auto peer = client.connect(server.listen());
  const auto plan_for = [](std::uint32_t round) {
    return stream_plan{{0, round * 30}, 30, {8, 5000, 200 * kib}};
  };

  fail_at(setup_step::join);
  const auto first = start_stream(peer, plan_for(0));
  peer.drop_link();
  client.await(event_kind::resumed);
  first.must_succeed();
  const auto fallback = peer.info();
  BOOST_TEST(fallback.link == worse);

  eventually([&] { return plan.fired >= 2; });
  start_stream(peer, plan_for(1)).must_succeed();
  BOOST_TEST(peer.info().epoch == fallback.epoch);

  pause(server, server.await(event_kind::connected).endpoint);
  const auto last = start_stream(peer, plan_for(2));
  fail_at(setup_step::none);
  eventually([&] { return peer.info().link == better; });
  server.await(event_kind::connected).endpoint.resume_delivery();
  last.must_succeed();
  BOOST_TEST(server.await_messages(90).messages == 90U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
