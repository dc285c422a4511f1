#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <weft/options.hpp>

#include "metrics/authentication_log.hpp"
#include "metrics/counters.hpp"
#include "metrics/method_table.hpp"

namespace weft::detail {

using metric_labels = std::map<std::string, std::string>;

struct metric_series {
  metric_labels labels;
  double value = 0; ///< For a histogram, the sum.
  /// For a histogram: each upper bound and the count up to it. The last bound is infinite.
  std::vector<std::pair<double, std::uint64_t>> buckets{};
};

struct metric_family {
  enum class type : std::uint8_t { counter, gauge, histogram };

  std::string_view name;
  std::string_view help;
  type kind = type::counter;
  std::vector<metric_series> series{};
};

/// A runtime's counters, and the names under which they are shown. Any thread.
class metric_registry {
public:
  /// `budget_used` takes no lock.
  metric_registry(const runtime_options& options, std::function<std::size_t()> budget_used)
      : name_{options.name},
        budget_bytes_{options.total_receive_budget_bytes},
        budget_used_{std::move(budget_used)},
        shards_(options.shards),
        methods_{options.max_method_series, options.shards} {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] shard_counters& shard(std::size_t index) { return shards_.at(index); }
  [[nodiscard]] memory_counters& memory() noexcept { return memory_; }
  [[nodiscard]] method_table& methods() noexcept { return methods_; }
  [[nodiscard]] authentication_log& refused_dials() noexcept { return refused_dials_; }
  [[nodiscard]] authentication_log& refused_peers() noexcept { return refused_peers_; }
  [[nodiscard]] cell_list<queue_counters>& completion_queues() noexcept { return completions_; }
  [[nodiscard]] cell_list<queue_counters>& notifier_queues() noexcept { return notifiers_; }
  void count_rollback(rollback_step step) noexcept { ++rollbacks_[step]; }

  void mark_stopped() noexcept { stopped_ = true; }
  [[nodiscard]] bool is_stopped() const noexcept { return stopped_; }

  /// Sums over the shards, and takes no lock that a message needs. It gives the same families in
  /// the same order each time.
  [[nodiscard]] std::vector<metric_family> collect() const;

private:
  friend class metric_page;

  std::string name_;
  std::size_t budget_bytes_;
  std::function<std::size_t()> budget_used_;
  std::vector<shard_counters> shards_;
  memory_counters memory_;
  method_table methods_;
  authentication_log refused_dials_;
  authentication_log refused_peers_;
  cell_list<queue_counters> completions_;
  cell_list<queue_counters> notifiers_;
  by_kind<std::atomic<std::uint64_t>, 3> rollbacks_;
  std::atomic<bool> stopped_{false};
};

/// For what may outlive the runtime, as a pin can.
[[nodiscard]] inline std::shared_ptr<memory_counters> memory_counters_of(
    const std::shared_ptr<metric_registry>& registry) {
  return {registry, &registry->memory()};
}

/// A queue's cell, which goes back to `list` with its levels at zero.
[[nodiscard]] std::shared_ptr<queue_counters> claim_queue_counters(
    std::shared_ptr<metric_registry> registry, cell_list<queue_counters>& list);

} // namespace weft::detail
