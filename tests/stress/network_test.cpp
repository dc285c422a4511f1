#include <fcntl.h>
#include <sched.h>

#include <boost/test/unit_test.hpp>

#include "stress/process.hpp"
#include "stress/proxy.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

const auto proxied_sizes = std::vector<std::size_t>{8, 60 * kib, 300, 500 * kib, 5 * kib};

/// Streams both ways at once, and checks that each end has all of it, once and in order.
void exchange(const node& client, const endpoint& peer, const stream_plan& plan) {
  order_stream(peer, plan);
  start_stream(peer, plan).must_succeed();
  BOOST_TEST(client.await_messages(plan.count).messages == plan.count);
  BOOST_TEST(peer_confirms(peer, plan.count));
  await_link(peer);
}

runtime_options with_short_handshakes() {
  auto options = test_options();
  options.handshake_timeout = stretched(150ms);
  return options;
}

/// Before each message of a handshake that ends on TCP: the dialler's hello, request, proposal and
/// commit, and the answers to the first three.
std::vector<fault> at_each_handshake_step(mishap what) {
  auto faults = std::vector<fault>{};
  for (auto step = std::size_t{0}; step < 7; ++step) {
    const auto way = step % 2 == 0 ? heading::to_server : heading::to_client;
    faults.push_back({what, way, measure::handshake_messages, step / 2});
  }
  return faults;
}

std::string describe(const fault& planned) {
  return (planned.way == heading::to_server ? "to the server after " : "to the client after ") +
         std::to_string(planned.after);
}

/// Two new network namespaces, joined by a veth pair and to nothing else. While this lives, the
/// test's thread and all that it starts are in the near one.
class two_hosts {
public:
  two_hosts() {
    const auto far_path =
        "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(far_.space.get());
    run({"ip", "link", "add", "wire", "address", near_.hardware_address, "type", "veth", "peer",
         "name", "wire", "address", far_.hardware_address, "netns", far_path});
    for (const auto* side : {&far_, &near_}) {
      enter(side->space);
      run({"ip", "address", "add", side->address + "/24", "dev", "wire"});
      run({"ip", "link", "set", "wire", "up"});
    }
    heal();
  }
  two_hosts(const two_hosts&) = delete;
  two_hosts& operator=(const two_hosts&) = delete;
  ~two_hosts() { setns(home_.get(), CLONE_NEWNET); }

  [[nodiscard]] std::unique_ptr<peer_process> start_far_peer(
      const std::string& where = "10.77.0.2:0") const {
    enter(far_.space);
    auto process = std::make_unique<peer_process>(where);
    enter(near_.space);
    return process;
  }

  /// Gives both hosts an interface with `shared`, as a container engine's bridge has.
  void give_both(const std::string& shared) const {
    for (const auto* side : {&far_, &near_}) {
      enter(side->space);
      run({"ip", "link", "add", "engine", "up", "type", "veth", "peer", "name", "container"});
      run({"ip", "link", "set", "lo", "up"});
      run({"ip", "address", "add", shared + "/16", "dev", "engine"});
    }
  }

  /// Packets go to a hardware address that nobody has, so they vanish and the sender is not told.
  void drop(heading way) const { aim(way, "02:00:00:00:00:ff"); }

  void heal() const {
    aim(heading::to_server, far_.hardware_address);
    aim(heading::to_client, near_.hardware_address);
  }

private:
  struct host {
    descriptor space;
    std::string address;
    std::string hardware_address;
  };

  static descriptor current_namespace() {
    return descriptor{checked(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open")};
  }

  static descriptor enter_new_namespace() {
    checked(unshare(CLONE_NEWNET), "unshare (run this under tests/stress/with-namespaces)");
    return current_namespace();
  }

  static void enter(const descriptor& space) { checked(setns(space.get(), CLONE_NEWNET), "setns"); }

  void aim(heading way, const std::string& hardware_address) const {
    const auto outward = way == heading::to_server;
    enter(outward ? near_.space : far_.space);
    run({"ip", "neighbour", "replace", outward ? far_.address : near_.address, "lladdr",
         hardware_address, "dev", "wire", "nud", "permanent"});
    enter(near_.space);
  }

  descriptor home_ = current_namespace();
  host far_{enter_new_namespace(), "10.77.0.2", "02:00:00:00:00:02"};
  host near_{enter_new_namespace(), "10.77.0.1", "02:00:00:00:00:01"};
};

runtime_options quick_to_notice(duration session_timeout) {
  auto options = with_short_handshakes();
  options.link_timeout = stretched(300ms);
  options.session_timeout = stretched(session_timeout);
  return options;
}

} // namespace

BOOST_AUTO_TEST_SUITE(proxied)

BOOST_AUTO_TEST_CASE(a_hundred_resets_at_random_offsets_lose_and_repeat_nothing) {
  constexpr auto cuts = std::size_t{100};
  auto process = peer_process{};
  const auto cutter =
      proxy{process.address(),
            [random = seeded_random()](std::size_t earlier) mutable -> std::optional<fault> {
              if (earlier >= cuts) {
                return std::nullopt;
              }
              const auto way = pick(random, 0, 1) == 0 ? heading::to_server : heading::to_client;
              const auto reach = earlier % 10 == 0 ? 400 : 600 * kib; // Some land in the handshake.
              return fault{mishap::cut, way, measure::bytes, pick(random, 1, reach)};
            }};
  const auto client = node{};
  const auto peer = must(client->connect(cutter.address()));

  // More each way than all the cut connections together can have carried.
  exchange(client, peer, {.count = 1000, .sizes = proxied_sizes});
  BOOST_TEST(cutter.seen().get().faults_fired == cuts);
  BOOST_TEST(client.count(event_kind::connected) == 1U);
  BOOST_TEST(client.actor_restarts() == 0U);
  process.stop();
}

BOOST_AUTO_TEST_CASE(a_frame_that_breaks_the_protocol_drops_its_link_and_the_session_resumes) {
  for (const auto what : {mishap::unknown_type, mishap::huge_size}) {
    for (const auto way : {heading::to_server, heading::to_client}) {
      auto process = peer_process{};
      const auto spoiler = proxy{process.address(), only_first({what, way, measure::frames, 12})};
      const auto client = node{};
      exchange(client, must(client->connect(spoiler.address())), {{}, 30, proxied_sizes});

      const auto noticed_here = way == heading::to_client;
      BOOST_TEST(spoiler.seen().get().faults_fired == 1U);
      BOOST_TEST(client.history() == "connected degraded resumed");
      BOOST_TEST(client.await(event_kind::degraded).cause.code() ==
                 (noticed_here ? errc::protocol_error : errc::link_lost));
      BOOST_TEST(client.metric("weft_protocol_errors_total") == (noticed_here ? 1U : 0U));
      BOOST_TEST(client.actor_restarts() == 0U);
      process.stop();
    }
  }
}

BOOST_AUTO_TEST_CASE(back_off_grows_while_links_fail_on_their_first_frame_and_spends_no_restart) {
  constexpr auto failures = std::size_t{9};
  auto options = test_options();
  options.restart_intensity = 1;
  auto process = peer_process{};
  const auto spoiler = proxy{process.address(), [](std::size_t earlier) -> std::optional<fault> {
                               if (earlier >= failures) {
                                 return std::nullopt;
                               }
                               return fault{earlier % 2 == 0 ? mishap::unknown_type : mishap::cut,
                                            heading::to_client, measure::frames, 0};
                             }};
  const auto client = node{options};
  const auto peer = must(client->connect(spoiler.address()));
  BOOST_TEST(!deliver(peer, checked_id, pattern({})));

  const auto seen = spoiler.seen().get();
  BOOST_TEST(seen.faults_fired == failures);
  BOOST_TEST_REQUIRE(seen.accepted.size() == failures + 1);
  // From 5 ms, doubling, less at most half for jitter. The very first redial may be immediate.
  auto least = duration{2500us};
  for (auto redial = std::size_t{2}; redial <= failures; ++redial, least *= 2) {
    BOOST_TEST((seen.accepted[redial] - seen.accepted[redial - 1]).count() >= least.count());
  }
  BOOST_TEST(client.actor_restarts() == 0U);

  // This link has moved the session forward, so the back-off starts afresh.
  const auto resumptions = client.count(event_kind::resumed);
  peer.drop_link();
  const auto pause = client.await(event_kind::resumed, resumptions + 1).pause;
  BOOST_TEST(pause.count() < (seen.accepted[failures] - seen.accepted[failures - 1]).count());
  BOOST_TEST(peer_confirms(peer, 1));
}

BOOST_AUTO_TEST_CASE(a_handshake_cut_at_any_step_ends_in_one_session) {
  for (const auto& planned : at_each_handshake_step(mishap::cut)) {
    BOOST_TEST_INFO_SCOPE(describe(planned));
    const auto server = node{};
    const auto cutter = proxy{server.listen(), only_first(planned)};
    const auto client = node{};
    const auto peer = client.connect(cutter.address());
    BOOST_TEST(!deliver(peer, checked_id, pattern({})));
    BOOST_TEST(cutter.seen().get().faults_fired == 1U);
    BOOST_TEST(server.count(event_kind::connected) == 1U);
    BOOST_TEST(server.endpoint_actors() == 1U);
  }
}

BOOST_AUTO_TEST_CASE(a_duplicate_request_never_resets_a_live_connection) {
  for (const auto* channel : {"", "gossip"}) {
    const auto server = node{with_short_handshakes()};
    const auto recorder = proxy{server.listen(), [](std::size_t) { return std::nullopt; }};
    const auto client = node{};
    const auto peer = client.connect(recorder.address(), {.channel = channel});
    BOOST_TEST(!deliver(peer, checked_id, pattern({0, 0})));
    BOOST_TEST(!recorder.seen().get().first_request.empty());

    recorder.repeat_first_request();
    BOOST_TEST(!deliver(peer, checked_id, pattern({0, 1})));
    BOOST_TEST(server.await_messages(2).messages == 2U);
    BOOST_TEST(server.history() == "connected");
    BOOST_TEST(client.history() == "connected");
    BOOST_TEST(server.endpoint_actors() == 1U);
  }
}

BOOST_AUTO_TEST_CASE(a_late_request_or_reply_never_touches_a_newer_connection) {
  for (const auto& planned : at_each_handshake_step(mishap::hold)) {
    BOOST_TEST_INFO_SCOPE(describe(planned));
    const auto server = node{}; // It outwaits the client, and so does read what comes late.
    const auto delayer = proxy{server.listen(), only_first(planned)};
    const auto client = node{with_short_handshakes()};
    const auto peer = client.connect(delayer.address());
    BOOST_TEST(!deliver(peer, checked_id, pattern({0, 0})));
    BOOST_TEST(delayer.seen().get().faults_fired == 1U);
    const auto epoch = peer.info().epoch;

    delayer.release();
    delayer.seen().until([](const auto& seen) { return seen.ended + 1 == seen.accepted.size(); });
    BOOST_TEST(!deliver(peer, checked_id, pattern({0, 1})));
    BOOST_TEST(server.await_messages(2).messages == 2U);
    BOOST_TEST(peer.info().epoch == epoch);
    BOOST_TEST(client.count(event_kind::reset) == 0U);
    BOOST_TEST(server.endpoint_actors() == 1U);
  }
}

BOOST_AUTO_TEST_CASE(an_outgoing_attempt_that_times_out_never_harms_the_incoming_one_that_won) {
  for (const auto& planned : at_each_handshake_step(mishap::hold)) {
    BOOST_TEST_INFO_SCOPE(describe(planned));
    const auto left = node{with_short_handshakes()};
    const auto right = node{with_short_handshakes()};
    const auto delayer = proxy{right.listen(), only_first(planned)};
    const auto left_address = left.listen();
    const auto outgoing = must(left->connect(delayer.address(), {.channel = "gossip"}));
    delayer.seen().until([](const auto& seen) { return seen.faults_fired == 1; });
    const auto incoming = must(right->connect(left_address, {.channel = "gossip"}));
    BOOST_TEST(!deliver(incoming, checked_id, pattern({0, 0})));
    const auto winner = incoming.info();

    BOOST_TEST(!deliver(outgoing, checked_id, pattern({0, 0})));
    // A deadline that lies beyond that of the stalled attempt.
    const auto lapse = outcome{};
    pause(right, incoming);
    must(
        outgoing.send(spare_id, {}, lapse, {.timeout = with_short_handshakes().handshake_timeout}));
    BOOST_TEST(lapse.wait().cause() == errc::timed_out);
    incoming.resume_delivery();
    delayer.release();

    BOOST_TEST(!deliver(outgoing, checked_id, pattern({0, 1})));
    BOOST_TEST(outgoing.info().session_id == winner.session_id);
    BOOST_TEST(incoming.info().epoch == winner.epoch);
    BOOST_TEST(left.count(event_kind::reset) + right.count(event_kind::reset) == 0U);
    eventually([&] { return left.endpoint_actors() == 1 && right.endpoint_actors() == 1; });
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(partitions)

BOOST_FIXTURE_TEST_CASE(a_stranger_on_an_address_that_both_hosts_have_is_never_dialled, two_hosts) {
  give_both("172.17.0.1");
  const auto process = start_far_peer("0.0.0.0:7400");
  std::ignore = process->address();
  auto options = test_options();
  options.allow_unauthenticated = true;
  const auto stranger = node{options};
  std::ignore = stranger.listen("172.17.0.1:7400");
  const auto client = node{};
  const auto peer = client.connect("10.77.0.2:7400");
  for (std::uint32_t index = 0; index < 5; ++index) {
    peer.drop_link();
    client.await(event_kind::resumed, index + 1);
    BOOST_TEST(!deliver(peer, checked_id, pattern({0, index})));
  }
  BOOST_TEST(peer_confirms(peer, 5));
  BOOST_TEST(stranger.history() == "");
  BOOST_TEST(stranger.metric("weft_dropped_connections_total") == 0U);
  BOOST_TEST(!deliver(client.connect("172.17.0.1:7400"), checked_id, pattern({})));
  BOOST_TEST(stranger.await_messages(1).messages == 1U); // So it could have been.
  process->stop();
}

BOOST_FIXTURE_TEST_CASE(a_partition_either_way_or_both_ways_costs_only_a_pause, two_hosts) {
  const auto plan = stream_plan{.count = 100, .sizes = proxied_sizes};
  using ways = std::vector<heading>;
  for (const auto& dropped : {ways{heading::to_server, heading::to_client},
                              ways{heading::to_server}, ways{heading::to_client}}) {
    const auto process = start_far_peer();
    const auto client = node{quick_to_notice(1h)};
    const auto peer = client.connect(process->address());
    pause(client, peer);
    order_stream(peer, plan);
    flush(peer);

    for (const auto way : dropped) {
      drop(way);
    }
    peer.resume_delivery();
    const auto stream = start_stream(peer, plan);
    BOOST_TEST(client.await(event_kind::degraded).cause.code() == errc::link_lost);
    eventually([&] { return peer.info().last_error.code() != errc::link_lost; }); // A redial fails.
    BOOST_TEST(!stream.ready());

    heal();
    stream.must_succeed();
    BOOST_TEST(client.await_messages(plan.count).messages == plan.count);
    BOOST_TEST(peer_confirms(peer, plan.count));
    BOOST_TEST(client.count(event_kind::connected) == 1U);
    BOOST_TEST(client.actor_restarts() == 0U);
    process->stop();
  }
}

BOOST_FIXTURE_TEST_CASE(a_partition_that_outlasts_the_session_resets_it_and_replays_nothing,
                        two_hosts) {
  const auto process = start_far_peer();
  const auto client = node{quick_to_notice(500ms)};
  const auto peer = client.connect(process->address());
  drop(heading::to_server);
  const auto lost = outcome{};
  must(peer.send(checked_id, pattern({9, 0}), lost));
  BOOST_TEST(client.await(event_kind::reset).cause.code() == errc::timed_out);
  BOOST_TEST(lost.wait().code() == errc::outcome_unknown);

  heal();
  client.await(event_kind::connected, 2);
  BOOST_TEST(code_of(peer.send(checked_id, {})) == errc::session_reset);
  peer.acknowledge_reset();
  must(peer.send(checked_id, pattern({})));
  BOOST_TEST(peer_confirms(peer, 1));
}

BOOST_AUTO_TEST_SUITE_END()
