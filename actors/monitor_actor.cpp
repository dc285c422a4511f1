#include "actors/monitor_actor.hpp"

#include "memreg/registration_cache.hpp"
#include "runtime/domain/domain_state.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace weft::detail {

class monitor_actor final : public behaviour<monitor_interface>, io_watcher {
public:
  /// `closing` is null for one that lasts as long as the runtime.
  monitor_actor(actor_ref<monitor_interface> self, io_handle watched, std::function<void()> serve,
                mailbox<queue_closed>* closing)
      : self_{std::move(self)},
        serve_{std::move(serve)},
        watch_{self_->loop().events(), watched, *this} {
    if (closing != nullptr) {
      reader_.emplace(*closing, self_);
    }
    serve_(); // An earlier life may have cleared the descriptor and then failed.
  }

  void handle(queue_closed& /*doorbell*/) override { self_->quit(); }

private:
  void on_ready() override { self_->activate(serve_); }

  actor_ref<monitor_interface> self_;
  std::function<void()> serve_;
  io_watch watch_;
  std::optional<mailbox_reader<mailbox<queue_closed>>> reader_;
};

behaviour_factory<monitor_interface> device_monitor_behaviour(
    const std::shared_ptr<device_monitor>& monitor) {
  // The devices are closed when the supervisor lets go, whoever else still has the monitor.
  const auto lent = std::shared_ptr<device_monitor>{
      monitor.get(), [monitor](device_monitor* /*same*/) { monitor->events.reset(); }};
  return [lent](actor_ref<monitor_interface> self) {
    const auto serve = [lent] {
      const auto domain = lent->domain.lock();
      for (const auto& news : lent->events->read()) {
        if (domain) {
          domain->handle(news);
        }
      }
    };
    return std::make_unique<monitor_actor>(std::move(self), lent->events->handle(), serve,
                                           &lent->actor);
  };
}

behaviour_factory<monitor_interface> cache_monitor_behaviour(
    std::shared_ptr<registration_cache> cache) {
  return [cache = std::move(cache)](actor_ref<monitor_interface> self) {
    const auto serve = [cache] {
      cache->queue()->bell().clear();
      cache->collect();
    };
    return std::make_unique<monitor_actor>(
        std::move(self), io_handle{cache->queue()->bell().handle()}, serve, nullptr);
  };
}

} // namespace weft::detail
