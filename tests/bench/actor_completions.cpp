// Measures how many completions a second reach a CAF actor, and prints that as JSON.
//
//     bench_actor_completions COUNT PEER_CORE SENDER_CORE
//
// A sender sends 8-byte messages over shm to a second runtime in this process. Its endpoint is
// bound to a completion queue, whose subscriber is a typed actor on CAF's own scheduler. The actor
// looks at every entry: each must be a send that succeeded, and their contexts must add up. The
// clock runs from the first send until the actor has seen the last entry, after a warm-up of a
// tenth as many.
//
// Three threads share two cores. The sender starts each send, completes it and runs the queue's
// actor, so it gets a core to itself. The peer and CAF's one worker share the other: the worker
// sleeps between batches, and the peer yields whenever it has nothing to do.

#include <sched.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <type_traits>
#include <utility>

#include <fmt/core.h>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <weft/actors.hpp>

namespace {

constexpr auto sent_id = weft::message_id{1};

/// Enough that the sender goes on while the actor has a batch.
constexpr std::size_t queue_capacity = 8192;

template <class T>
T must(weft::result<T> outcome) {
  if (!outcome) {
    throw std::runtime_error{outcome.error().message()};
  }
  if constexpr (!std::is_void_v<T>) {
    return *std::move(outcome);
  }
}

/// Threads that this one starts later inherit the core.
void pin_to(std::size_t core) {
  auto cores = cpu_set_t{};
  CPU_SET(core, &cores);
  if (::sched_setaffinity(0, sizeof cores, &cores) != 0) {
    throw std::system_error{errno, std::generic_category(), fmt::format("core {}", core)};
  }
}

/// Only the actor writes it.
struct alignas(128) sightings {
  std::uint64_t context_sum = 0;
  std::uint64_t wrong = 0;
  std::atomic<std::uint64_t> entries{0}; ///< Its release publishes the others to the sender.
};

using observer = caf::typed_actor<weft::portable::signature<weft::batch<weft::full_entry>>>;

observer::behavior_type observe(observer::pointer /*self*/, sightings* seen) {
  return {[seen](const weft::batch<weft::full_entry>& batch) {
    for (const auto& entry : batch.items()) {
      seen->context_sum += entry.context;
      seen->wrong += entry.failure || entry.flags != weft::entry_flag::send ? 1U : 0U;
    }
    seen->entries.fetch_add(batch.items().size(), std::memory_order_release);
  }};
}

struct one_sleeping_worker : caf::actor_system_config {
  one_sleeping_worker() {
#if CAF_MAJOR_VERSION >= 1
    set("caf.scheduler.policy", "sharing");
    set("caf.scheduler.max-threads", 1);
#else
    set("scheduler.policy", caf::atom("sharing"));
    set("scheduler.max-threads", 1);
#endif
  }
};

/// Sends the messages numbered from `first` to before `last`, and returns when the actor has seen
/// them.
void send_all(const weft::shard& home, const weft::endpoint& peer, const sightings& seen,
              std::uint64_t first, std::uint64_t last) {
  const auto word = std::array<std::byte, 8>{};
  for (auto next = first; next < last;) {
    const auto started = peer.send(sent_id, word, nullptr, {.context = next});
    if (started) {
      ++next;
    } else if (started.error().code() == weft::errc::would_block) {
      home.poll();
    } else {
      throw std::runtime_error{started.error().message()};
    }
  }
  while (seen.entries.load(std::memory_order_acquire) < last) {
    home.poll();
  }
}

double measure(std::uint64_t count, std::size_t peer_core, std::size_t sender_core) {
  const auto options = weft::runtime_options{.transports = {weft::transport::shm},
                                             .threads = weft::threading::host_turned};
  auto seen = sightings{};
  pin_to(peer_core);
  auto config = one_sleeping_worker{};
  auto system = caf::actor_system{config};
  const auto peer_node = must(weft::start_runtime(system, options));
  peer_node.on_message(sent_id, [](weft::message /*ignored*/) {});
  const auto where = must(peer_node.listen("127.0.0.1:0"));
  const auto peer_thread = std::jthread{[shard = peer_node.shard()](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!shard.poll()) {
        std::this_thread::yield();
      }
    }
  }};

  pin_to(sender_core);
  const auto node = must(weft::start_runtime(system, options));
  const auto queue = must(node.open_completion_queue({.capacity = queue_capacity}));
  queue.subscribe(weft::to_actor(system.spawn(observe, &seen)));
  const auto peer = must(node.connect(to_string(where)));
  must(peer.bind({.transmit = {.queue = queue}}));

  const auto warm_up = count / 10 + 1;
  const auto total = warm_up + count;
  send_all(node.shard(), peer, seen, 0, warm_up);
  const auto start = std::chrono::steady_clock::now();
  send_all(node.shard(), peer, seen, warm_up, total);
  const auto elapsed = std::chrono::duration<double>{std::chrono::steady_clock::now() - start};

  if (seen.wrong != 0 || seen.context_sum * 2 != total * (total - 1)) {
    throw std::runtime_error{"the actor did not see one success for each send"};
  }
  return static_cast<double>(count) / elapsed.count();
}

} // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    fmt::print(stderr, "usage: bench_actor_completions COUNT PEER_CORE SENDER_CORE\n");
    return 2;
  }
  const auto rate = measure(std::stoull(argv[1]), std::stoul(argv[2]), std::stoul(argv[3]));
  fmt::print("{{\"completions_per_s\":{:.0f}}}\n", rate);
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "error: {}\n", failure.what());
  return 1;
}
