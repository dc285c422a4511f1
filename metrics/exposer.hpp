#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <weft/address.hpp>
#include <weft/collector.hpp>

#include "base/interface.hpp"
#include "metrics/registry.hpp"

namespace weft::detail {

/// What is behind a weft::collector. Any thread.
class registry_collector : public interface {
public:
  [[nodiscard]] static std::shared_ptr<registry_collector> make();

  [[nodiscard]] virtual result<> add(const std::shared_ptr<const metric_registry>& registry) = 0;
  [[nodiscard]] virtual prometheus::Collectable& collectable() noexcept = 0;
};

/// Serves a registry at `/metrics`, on threads of its own, until it is destroyed.
class exposer : public interface {
public:
  /// `where` has a numeric host.
  [[nodiscard]] static result<std::unique_ptr<exposer>> start(
      const address& where, const std::shared_ptr<const metric_registry>& registry);

  [[nodiscard]] virtual address bound() const = 0;
};

} // namespace weft::detail
