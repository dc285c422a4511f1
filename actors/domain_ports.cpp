// A domain's ports, their events, and the NICs that are allocated on them.

#include <fmt/core.h>

#include "actors/domain_state.hpp"
#include "actors/endpoint/endpoint_state.hpp"
#include "actors/nic/device_events.hpp"
#include "actors/queues/notifier_queues.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {

void domain_state::add_port(const std::shared_ptr<port>& added) {
  if (const auto device = added->pinning_device()) {
    if (!node_->cache) {
      node_->cache = start_registration_cache(*node_);
    }
    regions_->add_device(device);
    const auto lock = std::scoped_lock{mutex_};
    cache_ = node_->cache;
  }
  ports_.add(added);
}

void domain_state::take_ports(port_survey survey) {
  ports_.explain(std::move(survey.unusable));
  for (const auto& each : survey.ports) {
    add_port(each);
  }
  if (survey.monitor) {
    device_events_ = start_device_events(*node_, std::move(survey.monitor), weak_from_this());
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
    std::ignore = node_->endpoints.while_open(
        [&] { return use().map([&](const auto& /*meanwhile*/) { add_port(news.source); }); });
    for (const auto& each : node_->endpoints.all()) {
      if (&each->home() == this) {
        each->announce(port_gained{});
      }
    }
  }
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
