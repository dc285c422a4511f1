#pragma once

#include <memory>
#include <vector>

#include "runtime/domain/domain_state.hpp"

namespace weft::detail {

/// What an endpoint holds of its domain until it ends: its use of it, and a NIC allocation for each
/// port that it has tried. Shard thread only, once the endpoint has started.
class nic_holdings {
public:
  [[nodiscard]] result<> begin(domain_state& domain) {
    return domain.use().map([&](std::shared_ptr<void> use) { use_ = std::move(use); });
  }

  /// Takes one that the host allocated, if it is not empty.
  void adopt(const nic& given) { given_ = nic_allocation::of(given); }

  /// The NICs for a link of `kind` to peers routed from `local`: one, unless it is striped.
  /// `unreachable` means that there will be none.
  [[nodiscard]] result<std::vector<nic_state*>> find(domain_state& domain, std::size_t shard,
                                                     transport kind, const address& local) {
    if (given_ && given_->state().source->kind() == kind && given_->state().source->serves(local)) {
      return std::vector{&given_->state()};
    }
    const auto ports = domain.ports().find(kind, local);
    auto last = result<nic_state*>{};
    auto found = std::vector<nic_state*>{};
    for (const auto& source : ports.value_or(port_set::list{})) {
      last = nic_on(domain, shard, source);
      if (last) {
        found.push_back(*last);
      }
    }
    if (found.empty()) {
      return failure{ports ? last.error() : ports.error()};
    }
    return found;
  }

private:
  [[nodiscard]] result<nic_state*> nic_on(domain_state& domain, std::size_t shard,
                                          const std::shared_ptr<port>& source) {
    for (const auto& each : held_) {
      if (each->state().source == source) {
        return &each->state();
      }
    }
    return domain.allocate_nic(source, shard, nic_request::sharing::rather_than_fail)
        .map([&](auto made) { return &held_.emplace_back(std::move(made))->state(); });
  }

  std::shared_ptr<void> use_;
  std::shared_ptr<nic_allocation> given_;
  std::vector<std::shared_ptr<nic_allocation>> held_;
};

} // namespace weft::detail
