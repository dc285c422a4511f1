#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include <boost/test/unit_test.hpp>

#include "edges/serving.hpp"
#include "support/footprint.hpp"
#include "support/usage.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

struct keyed_server {
  keyed_server() { serve_echoes(*server); }

  /// Gives the wait status of an edges_host.
  [[nodiscard]] int run_host(std::string way) const {
    auto words = std::array<std::string, 4>{WEFT_EDGES_HOST, std::move(way), where,
                                            keyed_options().domain.auth_key};
    auto arguments =
        std::array<char*, 5>{words[0].data(), words[1].data(), words[2].data(), words[3].data()};
    // What exit() or a fork leaves to other threads is lost to the leak checker.
    auto settings = std::array<std::string, 2>{
        "ASAN_OPTIONS=detect_leaks=0", "TSAN_OPTIONS=atexit_sleep_ms=0 report_thread_leaks=0"};
    auto environment = std::array<char*, 3>{settings[0].data(), settings[1].data()};
    pid_t child = 0;
    if (posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environment.data()) !=
        0) {
      fail("cannot start edges_host");
    }
    return status_of(child);
  }

  static runtime_options options() {
    auto chosen = keyed_options();
    chosen.close_timeout = 0s; // Its clients do not say goodbye.
    return chosen;
  }

  node server{options()};
  std::string where = server.listen();
};

runtime_options with_two_shards() {
  auto options = keyed_options();
  options.shards = 2;
  return options;
}

} // namespace

BOOST_FIXTURE_TEST_SUITE(lifetimes, keyed_server)

BOOST_AUTO_TEST_CASE(a_static_runtime_delivers_its_last_messages_after_main_has_returned) {
  BOOST_TEST(run_host("global") == 0);
  BOOST_TEST(run_host("static") == 0);
  BOOST_TEST(server.await_messages(6).messages == 6U);
}

BOOST_AUTO_TEST_CASE(a_host_may_exit_at_any_point_of_a_handshake) {
  for (int round = 0; round < 10; ++round) {
    BOOST_TEST(run_host("exit") == 0);
    BOOST_TEST(run_host("openssl-cleanup") == 0);
  }
  BOOST_TEST(run_host("exit-in-handler") == 0);
  BOOST_TEST(run_host("exit-in-packer") == 0);
}

BOOST_AUTO_TEST_CASE(any_thread_may_destroy_a_runtime_that_a_living_one_started) {
  for (const auto threads : {threading::own_threads, threading::host_turned}) {
    auto started = std::optional{must(runtime::start({.threads = threads}))};
    if (threads == threading::host_turned) {
      started->shard().poll(); // That spawns actors from this thread.
    }
    const auto destroyed = occurrences{};
    auto other = std::jthread{[&] {
      started.reset();
      destroyed.add();
    }};
    destroyed.reach(1);
  }
}

BOOST_AUTO_TEST_CASE(a_runtime_that_its_own_handler_destroys_delivers_and_leaves_nothing) {
  const auto before = footprint::now();
  for (std::uint32_t index = 0; index < 2; ++index) {
    const auto started =
        std::make_shared<std::optional<runtime>>(must(runtime::start(with_two_shards())));
    const auto peer = must((*started)->connect(where, {.shard = 0}));
    const auto chosen = (*started)->shard(index);
    must(chosen.post([=] {
      std::ignore = peer.send(checked_id, pattern({0, index}));
      started->reset();
    }));
    server.await_messages(index + 1);
    eventually([&] { return footprint::now().threads <= before.threads; });
    BOOST_TEST(code_of(chosen.post([] {})) == errc::closed);
  }
  before.await_return();
}

BOOST_AUTO_TEST_CASE(a_forked_child_that_returns_from_main_ends_normally_and_harms_nothing) {
  BOOST_TEST(run_host("fork") == 0);
}

BOOST_AUTO_TEST_CASE(a_forked_child_keeps_no_port_or_connection_of_its_parents) {
  const auto of_the_server = footprint::now().descriptors;
  auto options = keyed_options();
  options.metrics_address = "127.0.0.1:0";
  auto parent = node{options};
  const auto listening = parent.listen();
  options.metrics_address = to_string(*parent->metrics_address());
  BOOST_TEST(!echo(parent.connect(where)));

  const auto child = fork();
  if (child == 0) {
    std::ignore = raise(SIGSTOP);
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, WUNTRACED);
  const auto kept = usage::of(child);
  parent.stop();
  const auto successor =
      runtime::start(options).and_then([&](const runtime& next) { return next.listen(listening); });
  kill(child, SIGKILL);
  status_of(child);

  BOOST_TEST(kept.descriptors < of_the_server);
  BOOST_TEST(kept.shared_mappings == 0);
  BOOST_TEST(error_of(successor).message() == error{}.message());
}

#ifndef __SANITIZE_THREAD__ // It cannot follow threads that are started after a fork.
BOOST_AUTO_TEST_CASE(a_forked_child_can_start_a_runtime_whatever_its_parent_was_doing) {
  const auto parent = node{keyed_options()};
  const auto peer = parent.connect(where);
  for (int round = 0; round < 20; ++round) {
    if (sanitized()) { // Its allocator's own locks do not survive a fork, so all has to be still.
      eventually([] {
        const auto before = usage::of(getpid()).busy_s;
        std::this_thread::sleep_for(50ms);
        return usage::of(getpid()).busy_s - before < 0.01;
      });
    } else {
      peer.drop_link();
      dawdle(round * 200us);
    }
    const auto child = fork();
    if (child == 0) {
      alarm(60);
      auto works = false;
      if (const auto own = runtime::start(keyed_options())) {
        works = own->open_unmap_queue().has_value() == probe_unmap_notifier().has_value() &&
                !echo(own->connect(where).value());
      }
      _exit(works ? 0 : 1);
    }
    BOOST_TEST(status_of(child) == 0);
    BOOST_TEST(!echo(peer));
  }
  BOOST_TEST(parent.count(event_kind::reset) == 0U);
}
#endif

BOOST_AUTO_TEST_SUITE_END()
