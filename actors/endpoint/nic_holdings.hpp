#pragma once

#include <memory>
#include <vector>

#include "actors/domain_state.hpp"

namespace weft::detail {

/// What an endpoint holds of its domain until it ends: its use of it, and a NIC allocation for each
/// port that it has tried. Shard thread only, once the endpoint has started.
class nic_holdings {
public:
  [[nodiscard]] result<> begin(domain_state& home) {
    return home.use().map([&](std::shared_ptr<void> use) { use_ = std::move(use); });
  }

  /// Takes one that the host allocated, if it is not empty.
  void adopt(const nic& given) {
    if (given) {
      held_.push_back(nic_allocation::of(given));
    }
  }

  /// The NIC for links of `kind` to peers routed from `local`. `unreachable` means that there will
  /// be none.
  [[nodiscard]] result<nic_state*> find(domain_state& home, std::size_t shard, transport kind,
                                        const address& local) {
    for (const auto& each : held_) {
      if (const auto& source = *each->state().source;
          source.kind() == kind && source.serves(local)) {
        return &each->state();
      }
    }
    return home.ports()
        .find(kind, local)
        .and_then([&](std::shared_ptr<port> source) {
          return home.allocate_nic(std::move(source), shard,
                                   nic_request::sharing::rather_than_fail);
        })
        .map([&](auto made) { return &held_.emplace_back(std::move(made))->state(); });
  }

private:
  std::shared_ptr<void> use_;
  std::vector<std::shared_ptr<nic_allocation>> held_;
};

} // namespace weft::detail
