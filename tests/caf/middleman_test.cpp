#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "rig.hpp"
#include "stress/presence.hpp"

namespace weft::test {
namespace {

/// A process that publishes a servant. Make it before any thread.
class forked_server {
public:
  explicit forked_server(bool seems_remote = false) {
    auto ends = std::array<int, 2>{};
    BOOST_TEST_REQUIRE(::pipe(ends.data()) == 0);
    id_ = ::fork();
    if (id_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      auto own = caf_node{};
      if (seems_remote) {
        hide_presence();
      }
      port = own.publish(own.system.spawn(servant));
      while (::write(ends[1], &port, sizeof port) > 0) {
        ::pause();
      }
      ::_exit(1);
    }
    ::close(ends[1]);
    BOOST_TEST_REQUIRE(::read(ends[0], &port, sizeof port) == 2);
    ::close(ends[0]);
  }

  forked_server(const forked_server&) = delete;
  forked_server& operator=(const forked_server&) = delete;

  ~forked_server() {
    signal(SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  void signal(int number) const { ::kill(id_, number); }

  std::uint16_t port = 0;

private:
  pid_t id_ = 0;
};

/// No time-out can end a session within a test's patience.
middleman_options patient_options(full_backlog policy = full_backlog::wait) {
  auto options = middleman_options{narrow_options(), 256 * kib, policy};
  options.runtime.link_timeout = 1h;
  options.runtime.session_timeout = 3h;
  return options;
}

struct two_nodes {
  caf_node<> server;
  caf_node<> client;
  caf::actor home = server.system.spawn(servant);
  std::uint16_t port = server.publish(home);
  caf::actor far = client.reach(port);
};

BOOST_AUTO_TEST_SUITE(remote_actors)

BOOST_AUTO_TEST_CASE(a_killed_process_is_down_with_no_time_out_also_for_a_third_node) {
  const auto process = forked_server{};
  auto third = caf_node{};
  auto client = caf_node{patient_options()};
  const auto far = client.reach(process.port);
  const auto watcher = client.reach(third.publish(third.system.spawn(servant)));
  client.self->monitor(far);
  must(client.ask<bool>(watcher, caf::join_atom_v, far, caf::actor_cast<caf::actor>(client.self)));
  process.signal(SIGKILL);
  const auto reason = client.next<caf::down_msg>().reason;
  BOOST_TEST((reason == caf::exit_reason::remote_link_unreachable));
  BOOST_TEST(client.next<std::string>() == to_string(reason));
  BOOST_TEST(
      (client.ask<std::int32_t>(far, caf::get_atom_v).error() == caf::sec::request_receiver_down));
}

BOOST_AUTO_TEST_CASE(one_on_another_host_is_down_at_a_refused_redial_or_else_at_the_time_out) {
  for (const bool trusts : {true, false}) {
    const auto process = forked_server{true};
    auto options = patient_options();
    options.runtime.trust_refused_redial = trusts;
    options.runtime.session_timeout = trusts ? duration{3h} : stretched(500ms);
    auto client = caf_node{options};
    client.self->monitor(client.reach(process.port));
    const auto killed_at = std::chrono::steady_clock::now();
    process.signal(SIGKILL);
    BOOST_TEST((client.next<caf::down_msg>().reason == caf::exit_reason::remote_link_unreachable));
    BOOST_TEST((trusts || std::chrono::steady_clock::now() - killed_at >= 500ms));
  }
}

BOOST_AUTO_TEST_CASE(a_frozen_peer_holds_its_sender_back_and_loses_nothing) {
  constexpr std::int32_t count = 5000;
  const auto process = forked_server{};
  auto client = caf_node{patient_options()};
  const auto far = client.reach(process.port);
  process.signal(SIGSTOP);
  auto sent = std::atomic<std::int32_t>{0};
  auto sender = std::jthread{[&] {
    for (; sent < count; ++sent) {
      caf::anon_send(far, caf::put_atom_v, sent.load(), std::string(kib, 'x'));
    }
  }};
  before_long([&] { return client.network().runtime().peers().at(0).peer_stalled; });
  BOOST_TEST(sent < count / 4);
  client.self->send(far, caf::flush_atom_v); // One who sends little does not wait.
  process.signal(SIGCONT);
  sender.join();
  BOOST_TEST(must(client.ask<std::int32_t>(far, caf::get_atom_v)) == count);
}

BOOST_AUTO_TEST_CASE(or_by_the_other_policy_is_given_up) {
  const auto process = forked_server{};
  auto client = caf_node{patient_options(full_backlog::give_up)};
  const auto far = client.reach(process.port);
  client.self->monitor(far);
  process.signal(SIGSTOP);
  for (std::int32_t number = 0; number < 5000; ++number) {
    client.self->send(far, caf::put_atom_v, number, std::string(kib, 'x'));
  }
  BOOST_TEST((client.next<caf::down_msg>().source == far));
}

BOOST_AUTO_TEST_CASE(order_holds_when_a_direct_session_replaces_the_way_through_another) {
  auto server = caf_node{};
  auto middle = caf_node{};
  auto client = caf_node{};
  const auto port = server.publish(server.system.spawn(servant));
  const auto relay = middle.system.spawn([far = middle.reach(port)]() -> caf::behavior {
    return {[far](caf::get_atom /*unused*/) { return far; }};
  });
  const auto far =
      must(client.ask<caf::actor>(client.reach(middle.publish(relay)), caf::get_atom_v));
  const auto send = [&](std::int32_t first) {
    for (auto number = first; number < first + 100; ++number) {
      client.self->send(far, caf::put_atom_v, number, std::string{});
    }
  };
  const auto& middles = middle.network().runtime();
  auto gate = std::promise<void>{};
  must(middles.shard().post([opened = gate.get_future()] { opened.wait(); }));
  send(0);
  BOOST_TEST((client.reach(port) == far));
  send(100);
  gate.set_value();
  BOOST_TEST(must(client.ask<std::int32_t>(far, caf::get_atom_v)) == 200);

  const auto drained = outcome{};
  middles.drain(patience(), drained);
  drained.must_succeed();
  BOOST_TEST(must(client.ask<std::int32_t>(far, caf::get_atom_v)) == 200);
}

BOOST_FIXTURE_TEST_CASE(what_does_not_encode_or_decode_fails_alone, two_nodes) {
  client.self->monitor(far);
  for (const auto number : {-1, 0}) {
    BOOST_TEST((client.ask<picky>(far, picky{number}).error() == caf::sec::invalid_argument));
    BOOST_TEST(
        (client.ask<picky>(far, caf::sub_atom_v, number).error() == caf::sec::invalid_argument));
    client.self->send(far, picky{number});
    const auto told = client.next<undelivered>();
    BOOST_TEST((told.receiver == far && told.reason == caf::sec::invalid_argument));
  }
  BOOST_TEST(must(client.ask<picky>(far, picky{7, "fine"})).text == "fine");
  BOOST_TEST(!client.has_mail());
}

BOOST_FIXTURE_TEST_CASE(a_message_may_be_longer_than_the_receive_budget_but_not_the_limit,
                        two_nodes) {
  auto options = patient_options();
  options.runtime.receive_budget_bytes = 256 * kib;
  options.max_message_bytes = 8 * mib;
  auto narrow = caf_node{options};
  const auto there = narrow.reach(port);
  BOOST_TEST(!narrow.ask<std::string>(there, std::string(8 * mib, 'x')));
  BOOST_TEST(must(narrow.ask<std::string>(there, std::string(7 * mib, 'x'))).size() == 7 * mib);
}

BOOST_FIXTURE_TEST_CASE(ports_say_what_is_wrong_and_may_be_used_again, two_nodes) {
  auto& dialler = client.network();
  const auto vacant = must(address::parse(vacant_address())).port;
  BOOST_TEST(
      (dialler.remote_actor("127.0.0.1", vacant).error() == caf::sec::cannot_connect_to_node));
  BOOST_TEST((server.network().publish(home, port).error() == caf::sec::cannot_open_port));
  BOOST_TEST((client.network().configure({}).error().code() == errc::busy));
  BOOST_TEST((server.reach(port) == home));

  BOOST_TEST(static_cast<bool>(server.network().unpublish(home)));
  BOOST_TEST((dialler.remote_actor("127.0.0.1", port).error() == caf::sec::cannot_connect_to_node));
  BOOST_TEST(must(client.ask<std::string>(far, std::string{"still"})) == "still");
  BOOST_TEST((server.network().open(port, "127.0.0.2").error() == caf::sec::cannot_open_port));
  BOOST_TEST(must(server.network().open(port, "127.0.0.1")) == port);
  BOOST_TEST(
      (dialler.remote_actor("localhost", port).error() == caf::sec::no_actor_published_at_port));
  BOOST_TEST((must(dialler.connect("127.0.0.1", port)) == server.system.node()));
  before_long([&] { return dialler.runtime().peers().size() == 1; });

  auto found = caf::node_id{};
  client.self
      ->request(dialler.actor_handle(), caf_patience(), caf::connect_atom_v,
                std::string{"127.0.0.1"}, port)
      .receive([&](caf::node_id& node, caf::strong_actor_ptr& /*none*/,
                   std::set<std::string>& /*none*/) { found = node; },
               [](const caf::error& why) { fail(to_string(why)); });
  BOOST_TEST((found == server.system.node()));
  const auto unknown = dialler.remote_spawn<caf::actor>(found, "no such type", caf::make_message());
  BOOST_TEST((unknown.error() == caf::sec::unknown_type));
}

BOOST_FIXTURE_TEST_CASE(an_actor_that_blocks_holds_up_no_other, two_nodes) {
  auto gate = std::promise<void>{};
  const auto stuck = server.system.spawn([opened = gate.get_future().share()]() -> caf::behavior {
    return {[opened](caf::get_atom /*unused*/) { opened.wait(); }};
  });
  client.self->send(client.reach(server.publish(stuck)), caf::get_atom_v);
  BOOST_TEST(must(client.ask<std::string>(far, std::string{"on"})) == "on");
  gate.set_value();
}

BOOST_AUTO_TEST_CASE(a_key_lets_in_only_those_who_have_it) {
  auto options = middleman_options{test_options()};
  options.runtime.domain.auth_key = must(generate_key());
  auto server = caf_node{options};
  auto member = caf_node{options};
  auto stranger = caf_node{};
  const auto port = server.publish(server.system.spawn(servant));
  BOOST_TEST(must(member.ask<std::string>(member.reach(port), std::string{"in"})) == "in");
  BOOST_TEST((stranger.network().remote_actor("127.0.0.1", port).error() ==
              caf::sec::cannot_connect_to_node));
}

BOOST_FIXTURE_TEST_CASE(what_a_system_sent_last_arrives, two_nodes) {
  {
    auto brief = caf_node{patient_options()};
    const auto there = brief.reach(port);
    for (std::int32_t number = 0; number < 2000; ++number) {
      brief.self->send(there, caf::put_atom_v, number, std::string(kib, 'x'));
    }
  }
  BOOST_TEST(must(client.ask<std::int32_t>(far, caf::get_atom_v)) == 2000);
}

BOOST_FIXTURE_TEST_CASE(inspect_is_a_codec_for_typed_calls, connected_pair) {
  constexpr auto check = method<picky, picky>{1};
  serve(*server, check, [](const picky& given) { return picky{given.number + 1, given.text}; });
  const auto reply = must(call(to_server, check, picky{1, "text"}).wait());
  BOOST_TEST((reply.number == 2 && reply.text == "text"));
  BOOST_TEST(error_of(call(to_server, check, picky{0}).wait()).cause() == errc::malformed_payload);
  BOOST_TEST(error_of(to_server.call(check.id, pattern({}, 3)).wait()).cause() ==
             errc::malformed_payload);
}

#if CAF_MAJOR_VERSION >= 1

BOOST_AUTO_TEST_CASE(a_node_can_be_monitored) {
  const auto process = forked_server{};
  auto client = caf_node{patient_options()};
  const auto other = client.reach(process.port).node();
  client.self->monitor(other);
  process.signal(SIGKILL);
  BOOST_TEST((client.next<caf::node_down_msg>().node == other));
}

#else

BOOST_FIXTURE_TEST_CASE(a_type_that_the_peer_does_not_know_fails_alone, two_nodes) {
  auto ignorant = caf_node{{test_options()}, false};
  const auto there = client.reach(ignorant.publish(ignorant.system.spawn(servant)));
  BOOST_TEST((client.ask<picky>(there, picky{1}).error() == caf::sec::unknown_type));
  BOOST_TEST(must(client.ask<std::string>(there, std::string{"on"})) == "on");
}

BOOST_FIXTURE_TEST_CASE(a_group_spans_nodes, two_nodes) {
  const auto groups = must(server.network().publish_local_groups(0));
  server.self->join(server.system.groups().get_local("news"));
  const auto news =
      must(client.system.groups().get("remote", "news@127.0.0.1:" + std::to_string(groups)));
  client.self->send(news, std::string{"extra"});
  BOOST_TEST(server.next<std::string>() == "extra");
}

#endif

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
