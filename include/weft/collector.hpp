#pragma once

#include <memory>

#include <weft/error.hpp>

namespace prometheus {
class Collectable;
}

namespace weft {

class runtime;

namespace detail {
class registry_collector;
}

/// Shows the metrics of any number of runtimes through the host's own prometheus-cpp exposer:
///
///     auto metrics = weft::collector{};
///     metrics.add(node);
///     exposer.RegisterCollectable(metrics.collectable());
///
/// Use one for each exposer, since a family may appear only once in a scrape. The exposer does not
/// keep it alive. Copies name the same collector. Any thread.
class collector {
public:
  collector();

  /// Its series are shown until it stops. Fails if a running one of that name was added before.
  [[nodiscard]] result<> add(const runtime& node) const;
  [[nodiscard]] std::shared_ptr<prometheus::Collectable> collectable() const;

private:
  std::shared_ptr<detail::registry_collector> state_;
};

} // namespace weft
