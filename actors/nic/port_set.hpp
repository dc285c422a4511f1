#pragma once

#include <map>
#include <memory>
#include <vector>

#include <weft/nic.hpp>

#include "transport/environment.hpp"

namespace weft::detail {

/// A domain's ports, best transport first, and why it has none of the other kinds.
class port_set {
public:
  /// Fails only if no transport can be used.
  [[nodiscard]] static result<port_set> open(environment& world, const runtime_options& options);

  /// A bit for each transport that is allowed and has a port.
  [[nodiscard]] std::uint32_t usable() const noexcept { return usable_; }

  /// The ports' devices that memory has to be pinned on, once each.
  [[nodiscard]] std::vector<std::shared_ptr<pinner>> devices() const;

  /// The port that reaches peers routed from `local`. `unreachable` means that there will be none.
  [[nodiscard]] result<std::shared_ptr<port>> find(transport kind, const address& local) const;

  [[nodiscard]] result<std::shared_ptr<port>> find(const nic_options& wanted) const;

private:
  [[nodiscard]] std::string why_not(transport kind) const;

  std::vector<std::shared_ptr<port>> ports_;
  std::map<transport, error> unusable_;
  std::uint32_t usable_ = 0;
};

} // namespace weft::detail
