#include "metrics/exposer.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include "base/failure.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"

namespace weft::detail {
namespace {

void append(const metric_family& source, prometheus::MetricFamily& family) {
  using type = metric_family::type;
  family.name = source.name;
  family.help = source.help;
  family.type = source.kind == type::counter ? prometheus::MetricType::Counter
                : source.kind == type::gauge ? prometheus::MetricType::Gauge
                                             : prometheus::MetricType::Histogram;
  for (const auto& series : source.series) {
    auto& metric = family.metric.emplace_back();
    metric.counter.value = metric.gauge.value = metric.histogram.sample_sum = series.value;
    for (const auto& [bound, count] : series.buckets) {
      metric.histogram.bucket.push_back({count, bound});
      metric.histogram.sample_count = count;
    }
    for (const auto& [name, value] : series.labels) {
      metric.label.push_back({name, value});
    }
  }
}

class merging_collector final : public registry_collector, public prometheus::Collectable {
public:
  result<> add(const std::shared_ptr<const metric_registry>& registry) override {
    const auto lock = std::scoped_lock{mutex_};
    std::erase_if(registries_, [](const auto& each) { return each->is_stopped(); });
    if (std::ranges::count(registries_, registry->name(), &metric_registry::name) != 0) {
      return fail(errc::invalid_argument,
                  "a runtime named '" + escaped(registry->name()) +
                      "' is collected already; give each a name of its own");
    }
    registries_.push_back(registry);
    return {};
  }

  prometheus::Collectable& collectable() noexcept override { return *this; }

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    auto lock = std::unique_lock{mutex_};
    const auto registries = registries_;
    lock.unlock();
    auto families = std::vector<prometheus::MetricFamily>{};
    for (const auto& registry : registries) {
      const auto found =
          registry->is_stopped() ? std::vector<metric_family>{} : registry->collect();
      families.resize(std::max(families.size(), found.size()));
      for (std::size_t index = 0; index < found.size(); ++index) {
        append(found[index], families[index]);
      }
    }
    std::erase_if(families, [](const auto& family) { return family.metric.empty(); });
    return families;
  }

private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const metric_registry>> registries_;
};

/// prometheus-cpp does not give its socket out, so this looks for it among the open descriptors.
int listener_of(const address& where) {
  auto ignored = std::error_code{};
  for (auto next = std::filesystem::directory_iterator{"/proc/self/fd", ignored};
       next != std::filesystem::directory_iterator{}; next.increment(ignored)) {
    const int number = std::stoi(next->path().filename());
    auto name = sockaddr_storage{};
    auto name_size = socklen_t{sizeof name};
    auto host = std::array<char, NI_MAXHOST>{};
    auto port = std::array<char, NI_MAXSERV>{};
    int listens = 0;
    auto size = socklen_t{sizeof listens};
    if (::getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0 &&
        ::getsockname(number, reinterpret_cast<sockaddr*>(&name), &name_size) == 0 &&
        ::getnameinfo(reinterpret_cast<sockaddr*>(&name), name_size, host.data(), host.size(),
                      port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV) == 0 &&
        host.data() == where.host && port.data() == std::to_string(where.port)) {
      return number;
    }
  }
  return -1;
}

class prometheus_exposer final : public exposer {
public:
  prometheus_exposer(const address& where, std::shared_ptr<merging_collector> source)
      : host_{where.host}, collector_{std::move(source)}, server_{to_string(where)} {
    server_.RegisterCollectable(collector_);
    socket_ = closed_in_children{listener_of(bound())};
  }

  [[nodiscard]] address bound() const override {
    return {host_, static_cast<std::uint16_t>(server_.GetListeningPorts().at(0))};
  }

private:
  std::string host_;
  std::shared_ptr<merging_collector> collector_;
  prometheus::Exposer server_;
  closed_in_children socket_;
};

} // namespace

std::shared_ptr<registry_collector> registry_collector::make() {
  return std::make_shared<merging_collector>();
}

result<std::unique_ptr<exposer>> exposer::start(
    const address& where, const std::shared_ptr<const metric_registry>& registry) {
  try {
    const auto quiet = signals_blocked{};
    const auto source = std::make_shared<merging_collector>();
    // civetweb has two workers and a master. It does not notice if the master fails to start, and
    // then waits for it for ever when it is stopped.
    return check_room_for_threads(3)
        .and_then([&] { return source->add(registry); })
        .map([&]() -> std::unique_ptr<exposer> {
          return std::make_unique<prometheus_exposer>(where, source);
        });
  } catch (const std::exception&) {
    return failure{
        current_exception_error(errc::system_error, "cannot serve metrics on " + to_string(where))};
  }
}

} // namespace weft::detail
