#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include <weft/options.hpp>

#include "actors/admission/dial_window.hpp"
#include "actors/admission/key_exchange_pacer.hpp"
#include "actors/admission/storm_detector.hpp"
#include "actors/listener_set.hpp"
#include "actors/logger.hpp"
#include "actors/roster.hpp"
#include "actors/supervision/tree.hpp"
#include "base/exhaustion.hpp"
#include "memreg/budget.hpp"
#include "metrics/registry.hpp"
#include "transport/environment.hpp"

namespace weft::detail {

class region_claim;
class waitable;

struct shard_context {
  std::shared_ptr<event_loop> loop;
  shard_counters* counters = nullptr;
  node_ptr nic_supervisor{};
  node_ptr queue_supervisor{};
  node_ptr endpoint_supervisor{};
  /// The large transfers that use a region, for a revocation to find. Shard thread only.
  std::unique_ptr<std::list<region_claim*>> claims = std::make_unique<std::list<region_claim*>>();
  /// Completions of receives that are posted to it, and that a later one must not overtake.
  std::unique_ptr<std::atomic<std::size_t>> receives_queued =
      std::make_unique<std::atomic<std::size_t>>(0);

  // Shard thread only.
  std::unique_ptr<key_exchange_pacer> key_exchanges{};
  std::unique_ptr<dial_window> dials{};
};

/// What all of a runtime's actors share. Handles keep it after the runtime has gone, by when it
/// holds no thread, descriptor or actor.
struct node_context {
  node_context(runtime_options chosen, std::shared_ptr<environment> machine)
      : options{std::move(chosen)}, world{std::move(machine)} {}

  [[nodiscard]] result<> check_shard(std::size_t index) const;

  /// The one whose thread this is, or null.
  [[nodiscard]] const shard_context* current_shard() const noexcept;
  [[nodiscard]] result<> check_may_block() const;

  /// Counts and logs an incoming connection that gets no link. On the shard of `counters`.
  void note_dropped(shard_counters& counters, const stream& connection, const error& why);
  /// So that no thread goes on waiting for a runtime that has gone.
  void close_at_the_end(const std::shared_ptr<waitable>& added);
  void close_waitables();

  const runtime_options options;
  const std::shared_ptr<environment> world;
  const std::uint64_t incarnation = world->random();

  const std::shared_ptr<shared_budget> receive_budget =
      std::make_shared<shared_budget>(options.total_receive_budget_bytes);
  const std::shared_ptr<metric_registry> metrics = std::make_shared<metric_registry>(
      options, [budget = receive_budget] { return budget->used_bytes(); });
  logger log{options};

  std::vector<shard_context> shards; ///< Fixed once the runtime has started.
  std::unique_ptr<caf_host> actors;  ///< Only while the roster's gate is open, or from an actor.
  supervision_tree tree{[this] { return world->random(); }};
  node_ptr notifier_supervisor;
  std::shared_ptr<registration_cache>
      cache; ///< Made for the first device that has to pin, under the roster's gate.
  roster endpoints{options.max_endpoints};
  listener_set listeners;
  storm_detector storm{options};
  std::atomic<std::uint64_t> endpoints_made{0};
  std::atomic<std::uint64_t> session_keys_made{0};
  std::atomic<std::uint64_t> revocations_reported{0};
  std::atomic<std::uint64_t> nics_made{0};
  std::atomic<std::uint64_t> queues_made{0};
  std::atomic<std::uint64_t> domains_made{0};
  std::atomic<std::size_t> endpoints_spread{0};

private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<waitable>> waitables_;
};

/// Runs the host's code, and counts what it throws. False if it threw, and `what`, if given, then
/// has the exception's text.
template <class Callback>
bool call_host(shard_counters& counters, Callback&& callback,
               std::string* what = nullptr) noexcept {
  try {
    const auto outside = host_section{};
    std::forward<Callback>(callback)();
    return true;
  } catch (...) {
    counters.callback_exceptions.add();
    if (what != nullptr) {
      *what = persistently([] { return current_exception_error(errc::handler_failed).message(); });
    }
    return false;
  }
}

} // namespace weft::detail
