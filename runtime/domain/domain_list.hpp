#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/domain/domain_state.hpp"

namespace weft::detail {

/// A runtime's open domains, and what they share: a NIC pool and keys for each auth key. Any
/// thread.
class domain_list {
public:
  explicit domain_list(std::shared_ptr<node_context> node) noexcept : node_{std::move(node)} {}

  [[nodiscard]] result<std::shared_ptr<domain_state>> open(const domain_options& options);

  /// The runtime's own.
  [[nodiscard]] std::shared_ptr<domain_state> first();

  /// Fails the receives from any peer, while the shards can still run their callbacks.
  void end_receives();

  /// The shards have stopped.
  void close();

private:
  [[nodiscard]] result<std::shared_ptr<nic_pool>> pool_for(const domain_options& options,
                                                           const std::string& key) const;

  std::shared_ptr<node_context> node_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<domain_state>> domains_;
};

} // namespace weft::detail
