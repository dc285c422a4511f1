#include <csignal>
#include <filesystem>
#include <thread>

#include <boost/test/unit_test.hpp>

#include "security/raw_peer.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

/// Interrupts every thread of the process a thousand times a second, with no SA_RESTART.
class signal_storm {
public:
  signal_storm() {
    struct sigaction handling {};
    handling.sa_handler = [](int /*number*/) { ++caught; };
    ::sigaction(SIGUSR1, &handling, nullptr);
    sender_ = std::jthread{[](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
        for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
          ::tgkill(::getpid(), std::stoi(task.path().filename()), SIGUSR1);
        }
      }
    }};
  }

  static inline std::atomic<std::size_t> caught{0};

private:
  std::jthread sender_;
};

template <class Wait>
duration time_taken(const Wait& wait) {
  const auto start = std::chrono::steady_clock::now();
  wait();
  return std::chrono::steady_clock::now() - start;
}

BOOST_AUTO_TEST_SUITE(guests)

BOOST_AUTO_TEST_CASE(signals_and_broken_pipes_end_nothing_and_move_no_deadline) {
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  const auto storm = signal_storm{};
  for (const auto kind : {transport::tcp, transport::shm}) {
    auto options =
        runtime_options{.transports = {kind}, .domain = {.auth_key = must(generate_key())}};
    const auto server = node{options};
    const auto where = server.listen();
    options.threads =
        threading::host_turned; // So that this thread, which has signals, does the I/O.
    const auto client = node{options};
    const auto peer = must(client->connect(where));
    const auto turn_until = [&](const std::function<bool()>& done) {
      eventually([&] { return client->shard().wait(1ms), done(); });
    };
    for (std::uint32_t round = 0; round < 10; ++round) {
      const auto sent = start_stream(peer, {{round, 0}, 200, {8, 100 * kib}});
      turn_until([&] { return server.received().get().messages > round * 200; });
      server.await(event_kind::connected).endpoint.drop_link(); // The client writes on to it.
      turn_until([&] { return sent.ready() && client.count(event_kind::resumed) > round; });
      sent.must_succeed();
    }
    BOOST_TEST(server.await_messages(2000).messages == 2000U);

    // A wait that a signal ended would be short, and one that it started over would never end.
    server->on_call(spare_id, [held = std::make_shared<std::vector<request>>()](request asked) {
      held->push_back(std::move(asked));
    });
    const auto ended = outcome{};
    BOOST_TEST((time_taken([&] {
                  must(peer.call(spare_id, {}, {.timeout = 100ms}).then([ended](const auto& reply) {
                    ended(reply.map([](const auto&) {}));
                  }));
                  turn_until([&] { return ended.ready(); });
                }) >= 100ms));
    BOOST_TEST(ended.wait().cause() == errc::timed_out);
    const auto counter = must(server->open_counter());
    BOOST_TEST((time_taken([&] {
                  BOOST_TEST(code_of(counter.wait(1, 100ms)) == errc::timed_out);
                }) >= 100ms));
    for (auto idle = false; !idle;) {
      const auto taken = time_taken([&] { idle = !client->shard().wait(50ms); });
      BOOST_TEST((!idle || taken >= 50ms));
    }
    BOOST_TEST(must(query_status(where, options)).peers.size() == 1U);
  }
  BOOST_TEST(signal_storm::caught > 100U);
  BOOST_TEST((std::signal(SIGPIPE, SIG_DFL) == SIG_DFL));
}

BOOST_AUTO_TEST_CASE(a_hundred_thousand_peers_come_and_go_and_the_series_stay_level) {
  namespace handshake = detail::handshake;
  const auto server = must(runtime::start({.transports = {transport::tcp}, .spin = 0s}));
  const auto where = to_string(must(server.listen("127.0.0.1:0")));
  const auto series_alone = server.metrics().size();
  constexpr std::size_t series_for_a_peer = 9;
  constexpr std::size_t together = 500; // More than the cap.
  std::size_t most = 0;
  for (std::uint64_t come = 0, count = scaled(100'000); come < count;) {
    auto crowd = std::vector<raw_peer>{};
    while (crowd.size() < together) {
      ++come;
      crowd.emplace_back(where).tell(
          handshake::hello{.incarnation = come, .name = std::to_string(come), .domain = "default"});
      crowd.back().tell(handshake::request{.epoch = 1});
    }
    for (auto& each : crowd) {
      must(each.hear());
      BOOST_TEST_REQUIRE(std::holds_alternative<handshake::welcome>(must(each.hear())));
    }
    most = std::max(most, server.metrics().size());
    for (auto& each : crowd) {
      each.tell(handshake::refusal{handshake::reason::leaving});
    }
  }
  BOOST_TEST(most == series_alone + runtime_options{}.max_peer_series * series_for_a_peer);
  eventually([&] { return server.metrics().size() == series_alone && server.peers().empty(); });
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
