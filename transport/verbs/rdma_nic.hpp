#pragma once

#include <memory>

#include "transport/verbs/completions.hpp"
#include "transport/verbs/rdma_port.hpp"

namespace weft::detail {

/// What the two kinds of RDMA NIC have in common. It takes nothing of the device until the first
/// link, so that its actor can be restarted while the device is away.
class rdma_nic : public link_source {
public:
  explicit rdma_nic(std::shared_ptr<rdma_port> source) noexcept : port_{std::move(source)} {}

  ~rdma_nic() override {
    if (channel_) {
      channel_->abandon();
    }
  }

  void serve(nic_host& host) final { host_ = &host; }
  void on_ready() final { channel_->acknowledge(); }

  [[nodiscard]] result<> handle(const port_event& news) final {
    using type = port_event::type;
    if (!channel_ || news.what == type::up) {
      return {};
    }
    if (news.what == type::queue_pair_failed) {
      return fail_queue_pair(news.queue_pair);
    }
    if (news.what == type::addresses_changed && routes_hold()) {
      return {};
    }
    const auto* how = news.what == type::down      ? " went down"
                      : news.what == type::removed ? " was removed"
                                                   : " lost an address that was in use";
    return fail(errc::link_lost, "RDMA port " + port_->name() + how);
  }

protected:
  [[nodiscard]] virtual result<> fail_queue_pair(std::uint32_t number) = 0;
  [[nodiscard]] virtual bool routes_hold() const = 0;

  /// Opens the channel the first time.
  [[nodiscard]] result<route> prepare(const address& local) {
    const auto present = port_->owner();
    auto way = port_->find_route(channel_ ? &channel_->owner() : present.get(), local);
    if (!way || channel_) {
      return way;
    }
    return completion_channel::open(present, *host_).map([&](auto opened) {
      channel_ = std::move(opened);
      return *way;
    });
  }

  [[nodiscard]] const std::shared_ptr<completion_channel>& channel() const noexcept {
    return channel_;
  }

private:
  std::shared_ptr<rdma_port> port_;
  nic_host* host_ = nullptr;
  std::shared_ptr<completion_channel> channel_;
};

} // namespace weft::detail
