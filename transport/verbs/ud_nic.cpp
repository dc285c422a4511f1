#include <algorithm>

#include "transport/verbs/rdma_nic.hpp"
#include "transport/verbs/ud_channel.hpp"

namespace weft::detail {
namespace {

/// Serves all of its links with one unreliable-datagram queue pair.
class ud_nic final : public rdma_nic {
public:
  using rdma_nic::rdma_nic;

  result<std::unique_ptr<link_setup>> open(const link_request& request) override {
    return prepare(request.local).and_then([&](const route& way) {
      return open_endpoint(way).map([&] {
        return make_datagram_setup(std::make_unique<ud_channel>(endpoint_, way), request);
      });
    });
  }

  result<bool> poll() override {
    if (!endpoint_) {
      return false;
    }
    auto& queue = *endpoint_->queue;
    arrived_.clear();
    auto collected = endpoint_->fault ? failure{endpoint_->fault} : queue.collect(arrived_);
    for (const auto& each : arrived_) {
      auto* channel = each.bytes.size() >= sizeof(datagram_header)
                          ? find(load<datagram_header>(each.bytes.data()).channel)
                          : nullptr;
      if (channel == nullptr || !channel->deliver(each)) {
        queue.recycle(each.slot);
      }
    }
    // Those that wait for room come first, so that busy links cannot keep it from them.
    while (!endpoint_->waiting_for_room.empty() && queue.can_send()) {
      wake(endpoint_->waiting_for_room.pop(), true);
    }
    while (!endpoint_->with_mail.empty()) {
      wake(endpoint_->with_mail.pop(), false);
    }
    return queue.post_recycled().and_then([&] { return collected; });
  }

  result<> arm() override { return endpoint_ ? endpoint_->queue->completions().arm() : result<>{}; }

private:
  result<> open_endpoint(const route& way) {
    if (endpoint_) {
      return {};
    }
    return ud_queue::create(channel(), way).map([&](std::unique_ptr<ud_queue> queue) {
      endpoint_ = std::make_shared<ud_endpoint>(ud_endpoint{std::move(queue)});
    });
  }

  [[nodiscard]] ud_channel* find(std::uint64_t name) const {
    const auto found = endpoint_->channels.find(name);
    return found != endpoint_->channels.end() ? found->second : nullptr;
  }

  void wake(std::uint64_t name, bool for_room) const {
    if (auto* channel = find(name)) {
      channel->wake(for_room);
    }
  }

  result<> fail_queue_pair(std::uint32_t number) override {
    return endpoint_ && endpoint_->queue->number() == number
               ? fail(errc::link_lost, "the device reported a fault of the datagram queue pair")
               : result<>{};
  }

  [[nodiscard]] bool routes_hold() const override {
    return !endpoint_ || std::ranges::all_of(endpoint_->channels, [&](const auto& each) {
      return each.second->way().holds(channel()->owner());
    });
  }

  std::shared_ptr<ud_endpoint> endpoint_;
  std::vector<ud_queue::datagram> arrived_;
};

} // namespace

std::unique_ptr<link_source> make_ud_nic(std::shared_ptr<rdma_port> source) {
  return std::make_unique<ud_nic>(std::move(source));
}

} // namespace weft::detail
