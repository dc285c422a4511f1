#include <weft/supervisor.hpp>

#include "rig.hpp"

namespace weft::test {
namespace {

struct supervising : caf_node<> {
  supervisor start(const supervisor_options& options = {}) {
    return must(
        supervisor::start(system, host, "app", options,
                          [lost = given_up](const error& why) { lost(tl::unexpected{why}); }));
  }

  /// Each life adds its name to `births`.
  caf::actor add(const supervisor& parent, const std::string& name,
                 const child_options& options = {}) {
    const auto spawn = [this, name, seen = births] {
      seen.with([&](std::string& all) { all += name; });
      return system.spawn(servant);
    };
    auto child = must(parent.add(name, spawn, options));
    must(ask<std::int32_t>(child, caf::get_atom_v));
    return child;
  }

  void crash(const caf::actor& child) {
    self->send(child, caf::close_atom_v, std::string{"a crash"});
  }

  std::string await_births(std::size_t count) const {
    return births.until([=](const std::string& all) { return all.size() >= count; });
  }

  [[nodiscard]] std::optional<actor_report> report(const std::string& path) const {
    const auto all = host.actors();
    const auto found = std::ranges::find(all, "runtime/host/" + path, &actor_report::path);
    return found != all.end() ? std::optional{*found} : std::nullopt;
  }

  const runtime& host = network().runtime();
  watched<std::string> births;
  outcome given_up;
};

BOOST_FIXTURE_TEST_SUITE(supervisors, supervising)

BOOST_AUTO_TEST_CASE(each_strategy_restarts_its_share) {
  for (const auto& [strategy, restarted] : {std::pair{restart_strategy::one_for_one, "abcb"},
                                            {restart_strategy::one_for_all, "abcabc"},
                                            {restart_strategy::rest_for_one, "abcbc"},
                                            {restart_strategy::pool, "abcb"}}) {
    const auto top = start({strategy});
    const auto children = std::array{add(top, "a"), add(top, "b"), add(top, "c")};
    crash(children[1]);
    await_births(std::string_view{restarted}.size());
    for (const auto& each : children) {
      must(ask<std::int32_t>(each, caf::get_atom_v));
      self->monitor(each);
    }
    top.stop();
    for (std::size_t count = 0; count < children.size(); ++count) {
      BOOST_TEST((next<caf::down_msg>().reason == caf::exit_reason::user_shutdown));
    }
    BOOST_TEST(births.with([](std::string& all) { return std::exchange(all, ""); }) == restarted);
    BOOST_TEST(code_of(top.add_supervisor("late")) == errc::closed);
  }
}

BOOST_AUTO_TEST_CASE(a_restart_shows_in_the_tree_and_the_metrics_and_is_no_down_for_a_peer) {
  const auto child = add(must(start().add_supervisor("inner")), "a");
  auto client = caf_node{};
  const auto far = client.reach(publish(child));
  client.self->monitor(far);
  client.self->send(far, caf::put_atom_v, 0, std::string{});
  client.self->send(far, caf::close_atom_v, std::string{"a crash"});
  await_births(2);
  BOOST_TEST(must(client.ask<std::int32_t>(far, caf::get_atom_v)) == 0);
  BOOST_TEST(!client.has_mail());
  const auto seen = report("app/inner/a").value_or(actor_report{});
  BOOST_TEST(seen.restarts == 1U);
  BOOST_TEST(seen.last_error.message().find("a crash") != std::string::npos);
  BOOST_TEST(std::ranges::any_of(host.metrics(), [](const metric_sample& each) {
    return each.name == "weft_actor_restarts_total" && each.labels.at("supervisor") == "host" &&
           each.value == 1;
  }));
}

BOOST_AUTO_TEST_CASE(a_childs_kind_decides_whether_it_comes_back) {
  const auto top = start();
  const auto transient = add(top, "t", {child_kind::transient});
  const auto temporary = add(top, "o", {child_kind::temporary});
  self->monitor(temporary);
  crash(temporary);
  BOOST_TEST((next<caf::down_msg>().reason == caf::sec::runtime_error));
  BOOST_TEST(
      (ask<std::int32_t>(temporary, caf::get_atom_v).error() == caf::sec::request_receiver_down));
  crash(transient);
  await_births(3);
  self->monitor(transient);
  self->send_exit(transient, caf::exit_reason::user_shutdown);
  std::ignore = next<caf::down_msg>();
  BOOST_TEST(births.get() == "tot");
  BOOST_TEST(!report("app/t"));
  BOOST_TEST(code_of(top.add_supervisor("a/b")) == errc::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_child_that_cannot_start_escalates_until_the_host_is_told) {
  const auto inner = must(start({.intensity = 0}).add_supervisor("inner", {.intensity = 1}));
  const auto child =
      must(inner.add("a", []() -> caf::actor { throw std::runtime_error{"no database"}; }));
  self->monitor(child);
  BOOST_TEST(given_up.wait().message().find("no database") != std::string::npos);
  std::ignore = next<caf::down_msg>();
  BOOST_TEST(!report("app"));
  BOOST_TEST(host.listen("127.0.0.1:0").has_value());
}

BOOST_AUTO_TEST_CASE(a_system_waits_for_a_child_that_is_between_lives) {
  auto gate = std::promise<void>{};
  must(host.shard().post([opened = gate.get_future()] { opened.wait(); }));
  const auto top = start();
  must(top.add("a", [this] { return system.spawn(servant); }));
  BOOST_TEST(system.registry().running() == 2U); // With `self`.
  gate.set_value();
  top.stop();
  self->await_all_other_actors_done();
}

BOOST_AUTO_TEST_CASE(a_child_that_will_not_stop_is_killed) {
  const auto top = start();
  const auto deaf = [](caf::event_based_actor* own) {
    own->set_exit_handler([](caf::exit_msg& /*ignored*/) {});
    return servant(own);
  };
  const auto child = must(top.add("a", [&] { return system.spawn(deaf); }, {.stop_timeout = 10ms}));
  must(ask<std::int32_t>(child, caf::get_atom_v));
  self->monitor(child);
  top.stop();
  BOOST_TEST((next<caf::down_msg>().reason == caf::exit_reason::kill));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
