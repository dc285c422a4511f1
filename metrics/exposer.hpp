#pragma once

#include <memory>

#include <weft/address.hpp>

#include "base/interface.hpp"
#include "metrics/registry.hpp"

namespace weft::detail {

/// Serves a registry at `/metrics`, on threads of its own, until it is destroyed.
class exposer : public interface {
public:
  /// `where` has a numeric host.
  [[nodiscard]] static result<std::unique_ptr<exposer>> start(
      const address& where, std::shared_ptr<const metric_registry> registry);

  [[nodiscard]] virtual address bound() const = 0;
};

} // namespace weft::detail
