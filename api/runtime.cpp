#include <cmath>

#include <fmt/core.h>

#include <weft/collector.hpp>
#include <weft/runtime.hpp>

#include "api/runtime_core.hpp"
#include "base/exhaustion.hpp"
#include "runtime/queues/completion_queue_state.hpp"
#include "runtime/queues/counter_state.hpp"
#include "runtime/queues/unmap_queue_state.hpp"
#include "runtime/queues/wait_set_state.hpp"

namespace weft {

using detail::runtime_core;
using detail::set_up;

result<runtime> runtime::start(const runtime_options& options) {
  return runtime_core::start(options, nullptr, nullptr);
}

runtime::runtime(std::shared_ptr<runtime_core> core)
    : domain{core->domains().first()}, core_{std::move(core)} {}

runtime& runtime::operator=(runtime&& other) noexcept {
  if (this != &other) {
    // The old one's last handlers may still reach it through this object.
    if (core_) {
      runtime_core::retire(core_);
    }
    core_ = std::move(other.core_);
    domain::operator=(std::move(other));
  }
  return *this;
}

runtime::~runtime() {
  if (core_) {
    runtime_core::retire(core_);
  }
}

result<domain> runtime::open_domain(const domain_options& options) const {
  return set_up([&] { return core_->domains().open(options); })
      .map([](std::shared_ptr<detail::domain_state> opened) { return domain{std::move(opened)}; });
}

result<unmap_queue> runtime::open_unmap_queue() const {
  return set_up([&] { return detail::unmap_queue_state::open(core_->node()); }).map([](auto state) {
    return unmap_queue{std::move(state)};
  });
}

result<completion_queue> runtime::open_completion_queue(const queue_options& options) const {
  return set_up(
      [&] { return detail::completion_queue_state::open(core_->shared_node(), options); });
}

result<completion_counter> runtime::open_counter(wait_object wait) const {
  return set_up([&] {
    return detail::open_waitable<completion_counter, detail::counter_state>(core_->shared_node(),
                                                                            wait);
  });
}

result<wait_set> runtime::open_wait_set() const {
  return set_up([&] {
    return detail::open_waitable<wait_set, detail::wait_set_state>(core_->shared_node(),
                                                                   wait_object::condition);
  });
}

std::size_t runtime::shard_count() const noexcept {
  return core_->node().shards.size();
}

shard runtime::shard(std::size_t index) const {
  return weft::shard{core_->shard(index)};
}

void runtime::drain(duration timeout, completion done) const {
  core_->drain(timeout, std::move(done));
}

void runtime::on_failure(std::function<void(const error&)> handler) const {
  core_->on_failure(std::move(handler));
}

std::vector<actor_report> runtime::actors() const {
  return core_->actors().supervision().report();
}

std::vector<metric_sample> runtime::metrics() const {
  auto samples = std::vector<metric_sample>{};
  for (const auto& family : core_->node().metrics->collect()) {
    for (const auto& series : family.series) {
      const auto name = std::string{family.name};
      for (const auto& [bound, count] : series.buckets) {
        samples.push_back({name + "_bucket", series.labels, static_cast<double>(count)});
        samples.back().labels["le"] = std::isinf(bound) ? "+Inf" : fmt::format("{}", bound);
      }
      if (!series.buckets.empty()) {
        samples.push_back({name + "_count", series.labels, samples.back().value});
      }
      samples.push_back(
          {series.buckets.empty() ? name : name + "_sum", series.labels, series.value});
    }
  }
  return samples;
}

std::optional<address> runtime::metrics_address() const {
  return core_->metrics_address();
}

collector::collector() : state_{detail::registry_collector::make()} {}

result<> collector::add(const runtime& node) const {
  return state_->add(runtime_core::of(node).node().metrics);
}

std::shared_ptr<prometheus::Collectable> collector::collectable() const {
  return {state_, &state_->collectable()};
}

} // namespace weft
