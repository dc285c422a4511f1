#include <malloc.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include <boost/test/unit_test.hpp>

#include "actors/core/caf_system.hpp"
#include "sim/scenario.hpp"
#include "support/environment.hpp"

namespace weft::sim {
namespace {

constexpr std::uint64_t usual_seeds = 1000;

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name); // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return text == nullptr ? otherwise : std::stoull(text);
}

/// What has to have happened for a pass to mean anything.
std::vector<std::string> required_happenings() {
  auto names = std::vector<std::string>{"cut",
                                        "cut at one end",
                                        "stall",
                                        "half-close",
                                        "partition",
                                        "one-way partition",
                                        "split read",
                                        "replayed handshake",
                                        "crashed node",
                                        "drained node",
                                        "closed endpoint",
                                        "resumed on tcp",
                                        "resumed on verbs",
                                        "resumed on ud",
                                        "weft_retransmitted_datagrams_total",
                                        "weft_duplicate_bytes_total",
                                        "weft_back_pressure_total"};
  const auto add = [&](const std::string& prefix, std::initializer_list<const char*> endings) {
    for (const auto* ending : endings) {
      names.push_back(prefix + ending);
    }
  };
  add("trap at handshake step ", {"0", "1", "2", "3", "4", "5", "6", "7"});
  add("datagram ", {"lost", "repeated", "overtaken"});
  add("killed ", {"acceptor", "nic", "endpoint", "endpoints", "shard", "completions"});
  add("failed set-up step: ",
      {"shard", "NIC", "resolve", "dial", "accept", "open", "join", "commit"});
  add("outcome ", {"none", "not_sent", "outcome_unknown", "no_handler"});
  add("reset by ", {"timed_out", "cancelled", "peer_restarted", "peer_shutdown", "actor_failed"});
  for (const std::string type : {"put", "get", "atomic", "call", "tagged", "word"}) {
    add(type + ": ", {"none", "not_sent", "outcome_unknown", "put_failed"});
  }
  add("", {"put: invalid_key", "get: invalid_key", "revoked grant", "revoked region"});
  add("transfer", {": none", ": not_sent", ": outcome_unknown", ": invalid_key", " notified",
                   " of several frames"});
  add("list grant", {"", " that expires"});
  add("loan ", {"copied", "held in place", "taken back"});
  add("",
      {"resumed on shm", "weft_one_sided_operations_total", "message in a window that has grown"});
  add("", {"call: remote_error", "put with remote data", "inject"});
  const auto paths = {"written at once", "queued by the shard's thread",
                      "queued by another thread"};
  add("message by send ", paths);
  for (const std::string what : {"message ", "operation "}) {
    for (const auto* how : {"by then ", "by submit ", "by co_await "}) {
      add(what + how, paths);
    }
    add(what + "after another thread's, queued by ", {"the shard's thread", "another thread"});
    add(what, {"by co_await waited for room", "behind one that waits for room",
               "written by a thread that took the shard over"});
  }
  add("deferred", {" by choice", " for lack of budget", ": none", ": outcome_unknown"});
  add("claim ", {"received", "discarded", "destroyed", "lost", "received: deferred",
                 "discarded: deferred", "destroyed: deferred"});
  add("", {"flush behind a deferred message", "slow callback", "callbacks held for a later turn"});
  add("", {"put until its buffer is free: none", "tagged until its buffer is free: none",
           "operation rejected after its buffer was free"});
  add("", {"refused for too many receives"});
  add("message ", {"completed before its delivery", "rejected by an event"});
  add("no memory ", {"for a delivery", "in a session"});
  add("", {"refused with system_error", "call: system_error", "grant before the first link",
           "received from an earlier session"});
  add("received ", {"by exact tag", "by any tag", "untagged"});
  add("receive: ", {"none", "cancelled", "timed_out", "closed"});
  return names;
}

struct shared_system {
  // Otherwise each seed gives its buffers back to the kernel, and the next faults them in again.
  shared_system() {
    // NOLINTBEGIN(concurrency-mt-unsafe): no run has begun.
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    // NOLINTEND(concurrency-mt-unsafe)
  }

  detail::caf_system actors{nullptr};
};

BOOST_FIXTURE_TEST_CASE(the_promises_hold_through_every_storm, shared_system) {
  const auto first = setting("WEFT_SIM_FIRST_SEED", 1);
  const auto count = setting("WEFT_SIM_SEEDS", test::scaled(usual_seeds));
  auto total = tally{};
  auto failures = 0;
  for (auto seed = first; seed < first + count && failures < 10; ++seed) {
    const auto report = run_seed(seed, actors.system());
    if (!report.fault.empty()) {
      ++failures;
      BOOST_ERROR(report.fault << "; replay with WEFT_SIM_FIRST_SEED=" << seed
                               << " WEFT_SIM_SEEDS=1");
    }
    for (const auto& [what, times] : report.happened) {
      total[what] += times;
    }
  }
  std::cout << "seeds " << first << " to " << first + count - 1 << ":\n";
  for (const auto& [what, times] : total) {
    std::cout << "  " << what << ": " << times << '\n';
  }
  for (const auto& what : required_happenings()) {
    BOOST_TEST((count < usual_seeds || failures != 0 || total[what] != 0),
               "never happened: " << what);
  }
  BOOST_TEST(failures == 0);
}

BOOST_FIXTURE_TEST_CASE(a_seed_replays_exactly_and_another_differs, shared_system) {
  auto previous = std::size_t{0};
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const auto once = run_seed(seed, actors.system());
    const auto again = run_seed(seed, actors.system());
    BOOST_TEST(once.trace == again.trace, "seed " << seed);
    BOOST_TEST((once.happened == again.happened), "seed " << seed);
    BOOST_TEST(once.trace != std::exchange(previous, once.trace));
  }
}

} // namespace
} // namespace weft::sim
