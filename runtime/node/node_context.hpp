#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <weft/options.hpp>

#include "memreg/budget.hpp"
#include "metrics/registry.hpp"
#include "runtime/admission/storm_detector.hpp"
#include "runtime/node/actor_launcher.hpp"
#include "runtime/node/endpoint_registry.hpp"
#include "runtime/node/listener_set.hpp"
#include "runtime/node/logger.hpp"
#include "runtime/node/shard_context.hpp"
#include "transport/environment.hpp"

namespace weft::detail {

/// Something that a host's thread can block on.
class closable : public interface {
public:
  /// Waits that would last say `closed` from now on.
  virtual void close() = 0;
};

/// What all of a runtime's parts share. Handles keep it after the runtime has gone, by when it
/// holds no thread, descriptor or actor.
struct node_context {
  node_context(runtime_options chosen, std::shared_ptr<detail::environment> machine)
      : options{std::move(chosen)}, environment{std::move(machine)} {}

  [[nodiscard]] result<> check_shard(std::size_t index) const;

  /// The one that the caller owns, or else one whose thread it is, or else the first.
  [[nodiscard]] const shard_context& callers_shard() const noexcept;

  /// `would_deadlock` if a shard would wait for the caller while the caller waits.
  [[nodiscard]] result<> check_may_block() const;

  /// Counts and logs an incoming connection that gets no link. On the shard of `counters`.
  void note_dropped(shard_counters& counters, const stream& connection, const error& why);

  /// Counts and logs the host's code that has kept a shard for that long. On that shard.
  void note_blocked(std::size_t shard, host_code last, duration length);

  /// So that no thread goes on waiting for a runtime that has gone.
  void close_at_the_end(const std::shared_ptr<closable>& added);
  void close_waitables();

  const runtime_options options;
  const std::shared_ptr<detail::environment> environment;
  const std::uint64_t incarnation = environment->random();
  /// May be null. It goes once the shards have stopped.
  std::unique_ptr<presence> own_presence = environment->net().announce(incarnation);
  const std::shared_ptr<shared_budget> receive_budget =
      std::make_shared<shared_budget>(options.total_receive_budget_bytes);
  const std::shared_ptr<metric_registry> metrics = std::make_shared<metric_registry>(
      options, [budget = receive_budget] { return budget->used_bytes(); });
  logger log{options};

  std::vector<shard_context> shards; ///< Fixed once the runtime has started.
  actor_launcher* actors = nullptr;

  /// Made for the first device that has to pin, under the registry's gate.
  std::shared_ptr<registration_cache> cache;

  endpoint_registry endpoints{options.max_endpoints};
  listener_set listeners;
  storm_detector storm{options};

  std::atomic<std::uint64_t> endpoints_made{0};
  std::atomic<std::uint64_t> session_keys_made{0};
  std::atomic<std::uint64_t> revocations_reported{0};
  std::atomic<std::uint64_t> nics_made{0};
  std::atomic<std::uint64_t> domains_made{0};
  std::atomic<std::size_t> endpoints_spread{0};

private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<closable>> waitables_;
};

} // namespace weft::detail
