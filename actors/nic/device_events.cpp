#include "actors/nic/device_events.hpp"

#include "actors/domain_state.hpp"

namespace weft::detail {
namespace {

class device_events final : public served_queue {
public:
  device_events(std::unique_ptr<port_monitor> monitor, std::weak_ptr<domain_state> home) noexcept
      : monitor_{std::move(monitor)}, home_{std::move(home)} {}

  [[nodiscard]] std::optional<io_handle> bell() const noexcept override {
    return monitor_->handle();
  }

  void serve() override {
    const auto home = home_.lock();
    for (const auto& news : monitor_->read()) {
      if (home) {
        home->handle(news);
      }
    }
  }

  void shut_down() override { monitor_.reset(); }

private:
  std::unique_ptr<port_monitor> monitor_;
  std::weak_ptr<domain_state> home_;
};

} // namespace

std::shared_ptr<served_queue> start_device_events(node_context& node,
                                                  std::unique_ptr<port_monitor> monitor,
                                                  std::weak_ptr<domain_state> home) {
  auto queue = std::make_shared<device_events>(std::move(monitor), std::move(home));
  start_queue_actor(node, node.notifier_supervisor, node.shards.front().loop, "devices", queue);
  return queue;
}

} // namespace weft::detail
