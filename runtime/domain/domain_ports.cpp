// A domain's ports, their events, and the NICs that are allocated on them.

#include <fmt/core.h>

#include "base/slow_call.hpp"
#include "memreg/registration_cache.hpp"
#include "runtime/domain/domain_state.hpp"
#include "runtime/endpoint/endpoint_state.hpp"

namespace weft::detail {

namespace {

/// Where there is no unmap notifier, it is a cache that keeps nothing.
std::shared_ptr<registration_cache> start_registration_cache(node_context& node) {
  const auto limits =
      cache_limits{node.options.cache_bytes.value_or(registration_cache::default_bytes()),
                   node.options.cache_entries};
  auto watches = std::unique_ptr<watch_queue>{};
  if (limits.bytes != 0 && limits.entries != 0) {
    watches = node.environment->open_watch_queue().value_or(nullptr);
  }
  auto cache = std::make_shared<registration_cache>(std::move(watches), limits,
                                                    memory_counters_of(node.metrics));
  if (cache->queue() != nullptr) {
    node.actors->launch(cache);
  }
  return cache;
}

} // namespace

void domain_state::add_port(const std::shared_ptr<port>& added) {
  if (const auto device = added->pinning_device()) {
    if (!node_->cache) {
      node_->cache = start_registration_cache(*node_);
    }
    const auto lock = std::scoped_lock{mutex_};
    cache_ = node_->cache;
  }
  ports_.add(added);
}

void domain_state::take_ports(port_survey survey) {
  ports_.explain(std::move(survey.unusable));
  for (const auto& each : survey.ports) {
    if (const auto device = each->pinning_device()) {
      regions_->add_device(device); // There are no regions yet.
    }
    add_port(each);
  }
  if (survey.monitor) {
    devices_ = std::make_shared<device_monitor>(std::move(survey.monitor), weak_from_this());
    node_->actors->launch(devices_);
  }
}

void domain_state::handle(const port_news& news) {
  using type = port_event::type;
  const auto what = news.event.what;
  node_->shards.front().counters->port_events[what].add();
  node_->log.write(what == type::up ? log_level::info : log_level::warning, [&] {
    constexpr auto sayings = std::array{"is up", "is down", "was removed", "has other addresses",
                                        "reports a failed queue pair"};
    return fmt::format("the RDMA port {} {}", news.source->name(),
                       sayings.at(static_cast<std::size_t>(what)));
  });
  pool_->tell(*news.source, news.event);
  if (what == type::removed && news.device) {
    regions_->forget_device(*news.device);
    if (const auto cache = memory().cache) {
      cache->forget(*news.device);
    }
  } else if (what == type::up || what == type::addresses_changed) {
    news.device ? pin_and_offer(news) : offer_port(news.source);
  }
}

void domain_state::pin_and_offer(const port_news& news) {
  run_off_shard(news.device.get(), [regions = regions_, device = news.device, source = news.source,
                                    domain = weak_from_this(),
                                    home = std::weak_ptr{node_->shards.front().loop}]() mutable {
    std::ignore = set_up([&] {
      regions->add_device(std::exchange(device, nullptr));
      if (const auto loop = home.lock()) {
        loop->post([domain, source] {
          if (const auto alive = domain.lock()) {
            alive->offer_port(source);
          }
        });
      }
      return result<>{};
    });
  });
}

void domain_state::offer_port(const std::shared_ptr<port>& source) {
  std::ignore = set_up([&] {
    return node_->endpoints
        .while_open([&] { return use().map([&](const auto& /*meanwhile*/) { add_port(source); }); })
        .map([&] {
          for (const auto& each : node_->endpoints.all()) {
            if (&each->domain() == this) {
              each->actor().send(port_gained{});
            }
          }
        });
  });
}

domain_memory domain_state::memory() {
  const auto lock = std::scoped_lock{mutex_};
  return {regions_, cache_};
}

result<std::shared_ptr<nic_allocation>> domain_state::allocate_nic(std::shared_ptr<port> source,
                                                                   std::size_t shard,
                                                                   nic_request::sharing share) {
  return use().and_then([&](std::shared_ptr<void> held) {
    return pool_->allocate(
        {options_.name, std::move(source), memory(), shard, share, std::move(held)});
  });
}

result<nic> domain_state::allocate_nic(const nic_options& options) {
  const auto share =
      options.dedicated ? nic_request::sharing::never : nic_request::sharing::at_the_limit;
  auto made = nic{};
  const auto allocate = [&](const std::shared_ptr<void>& /*meanwhile*/) {
    return ports_.find(options)
        .and_then([&](std::shared_ptr<port> source) {
          return allocate_nic(std::move(source), options.shard, share);
        })
        .map([&](auto allocation) { made = nic_allocation::wrap(std::move(allocation)); });
  };
  return node_->check_shard(options.shard)
      .and_then(
          [&] { return node_->endpoints.while_open([&] { return use().and_then(allocate); }); })
      .map([&] { return std::move(made); });
}

} // namespace weft::detail
