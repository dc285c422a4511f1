#include "metrics/exposer.hpp"

#include <utility>

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include "base/failure.hpp"
#include "base/thread.hpp"

namespace weft::detail {
namespace {

class collector final : public prometheus::Collectable {
public:
  explicit collector(std::shared_ptr<const metric_registry> registry)
      : registry_{std::move(registry)} {}

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    auto families = std::vector<prometheus::MetricFamily>{};
    for (const auto& source : registry_->collect()) {
      auto& family = families.emplace_back();
      family.name = source.name;
      family.help = source.help;
      family.type =
          source.is_gauge ? prometheus::MetricType::Gauge : prometheus::MetricType::Counter;
      for (const auto& series : source.series) {
        auto& metric = family.metric.emplace_back();
        metric.counter.value = metric.gauge.value = static_cast<double>(series.value);
        for (const auto& [name, value] : series.labels) {
          metric.label.push_back({name, value});
        }
      }
    }
    return families;
  }

private:
  std::shared_ptr<const metric_registry> registry_;
};

class prometheus_exposer final : public exposer {
public:
  prometheus_exposer(const address& where, std::shared_ptr<const metric_registry> registry)
      : host_{where.host},
        collector_{std::make_shared<collector>(std::move(registry))},
        server_{to_string(where)} {
    server_.RegisterCollectable(collector_);
  }

  [[nodiscard]] address bound() const override {
    return {host_, static_cast<std::uint16_t>(server_.GetListeningPorts().at(0))};
  }

private:
  std::string host_;
  std::shared_ptr<collector> collector_;
  prometheus::Exposer server_;
};

} // namespace

result<std::unique_ptr<exposer>> exposer::start(const address& where,
                                                std::shared_ptr<const metric_registry> registry) {
  try {
    const auto quiet = signals_blocked{};
    return std::make_unique<prometheus_exposer>(where, std::move(registry));
  } catch (const std::exception& thrown) {
    return fail(errc::system_error,
                "cannot serve metrics on " + to_string(where) + ": " + thrown.what());
  }
}

} // namespace weft::detail
