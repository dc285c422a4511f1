#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <weft/options.hpp>

#include "actors/acceptor_actor.hpp"
#include "actors/roster.hpp"
#include "actors/supervision/tree.hpp"
#include "memreg/budget.hpp"
#include "metrics/registry.hpp"
#include "transport/environment.hpp"

namespace weft::detail {

struct shard_context {
  std::shared_ptr<event_loop> loop;
  shard_counters* counters = nullptr;
  node_ptr supervisor{};
  node_ptr nic_supervisor{};
  node_ptr endpoint_supervisor{};
};

/// What all of a runtime's actors share. Handles keep it after the runtime has gone, by when it
/// holds no thread, descriptor or actor.
struct node_context {
  node_context(runtime_options chosen, std::shared_ptr<environment> machine)
      : options{std::move(chosen)}, world{std::move(machine)} {}

  const runtime_options options;
  const std::shared_ptr<environment> world;
  const std::uint64_t incarnation = world->random();
  const std::shared_ptr<metric_registry> metrics =
      std::make_shared<metric_registry>(options.shards);
  const std::shared_ptr<memory_budget> receive_budget =
      std::make_shared<memory_budget>(options.total_receive_budget_bytes);

  std::vector<shard_context> shards; ///< Fixed once the runtime has started.
  std::unique_ptr<caf_host> actors;  ///< Only while the roster's gate is open, or from an actor.
  supervision_tree tree{[this] { return world->random(); }};
  node_ptr notifier_supervisor;
  roster endpoints;
  listener_set listeners;
  std::atomic<std::uint64_t> endpoints_made{0};
  std::atomic<std::uint64_t> nics_made{0};
  std::atomic<std::uint64_t> queues_made{0};
  std::atomic<std::uint64_t> domains_made{0};
  std::atomic<std::size_t> endpoints_spread{0};
};

/// Runs the host's code, and counts what it throws. False if it threw, and `what`, if given, then
/// has the exception's text.
template <class Callback>
bool call_host(shard_counters& counters, Callback&& callback,
               std::string* what = nullptr) noexcept {
  try {
    std::forward<Callback>(callback)();
    return true;
  } catch (...) {
    counters.callback_exceptions.add();
    if (what != nullptr) {
      *what = current_exception_text();
    }
    return false;
  }
}

} // namespace weft::detail
