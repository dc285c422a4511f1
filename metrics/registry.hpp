#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/counters.hpp"

namespace weft::detail {

struct metric_series {
  std::map<std::string, std::string> labels;
  std::uint64_t value = 0;
};

struct metric_family {
  std::string_view name;
  std::string_view help;
  std::vector<metric_series> series;
  bool is_gauge = false;
};

/// A runtime's counters, and the names under which they are shown.
class metric_registry {
public:
  explicit metric_registry(std::size_t shards) : shards_(shards) {}

  [[nodiscard]] shard_counters& shard(std::size_t index) { return shards_.at(index); }
  [[nodiscard]] memory_counters& memory() noexcept { return memory_; }

  /// Sums over the shards, without stopping them. Any thread.
  [[nodiscard]] std::vector<metric_family> collect() const;

private:
  std::vector<shard_counters> shards_;
  memory_counters memory_;
};

/// For what may outlive the runtime, as a pin can.
[[nodiscard]] inline std::shared_ptr<memory_counters> memory_counters_of(
    const std::shared_ptr<metric_registry>& registry) {
  return {registry, &registry->memory()};
}

} // namespace weft::detail
