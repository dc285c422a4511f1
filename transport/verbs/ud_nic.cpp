#include <algorithm>

#include "transport/verbs/rdma_nic.hpp"
#include "transport/verbs/ud_mailbox.hpp"

namespace weft::detail {
namespace {

/// Serves all of its links with one unreliable-datagram queue pair.
class ud_nic final : public rdma_nic {
public:
  using rdma_nic::rdma_nic;

  result<std::unique_ptr<link_setup>> open(const link_request& request) override {
    return prepare(request.local).and_then([&](const route& way) {
      return open_office(way).map(
          [&] { return make_datagram_setup(std::make_unique<ud_mailbox>(office_, way), request); });
    });
  }

  result<bool> poll() override {
    if (!office_) {
      return false;
    }
    auto& queue = *office_->queue;
    arrived_.clear();
    auto collected = office_->fault ? failure{office_->fault} : queue.collect(arrived_);
    for (const auto& each : arrived_) {
      auto* box = each.bytes.size() >= sizeof(datagram_header)
                      ? find(load<datagram_header>(each.bytes.data()).mailbox)
                      : nullptr;
      if (box == nullptr || !box->deliver(each)) {
        queue.recycle(each.slot);
      }
    }
    // Those that wait for room come first, so that busy links cannot keep it from them.
    while (!office_->waiting_for_room.empty() && queue.can_send()) {
      wake(office_->waiting_for_room.pop(), true);
    }
    while (!office_->with_mail.empty()) {
      wake(office_->with_mail.pop(), false);
    }
    return queue.post_recycled().and_then([&] { return collected; });
  }

  result<> arm() override { return office_ ? office_->queue->completions().arm() : result<>{}; }

private:
  result<> open_office(const route& way) {
    if (office_) {
      return {};
    }
    return ud_queue::create(channel(), way).map([&](std::unique_ptr<ud_queue> queue) {
      office_ = std::make_shared<post_office>(post_office{std::move(queue)});
    });
  }

  [[nodiscard]] ud_mailbox* find(std::uint64_t name) const {
    const auto found = office_->boxes.find(name);
    return found != office_->boxes.end() ? found->second : nullptr;
  }

  void wake(std::uint64_t name, bool for_room) const {
    if (auto* box = find(name)) {
      box->wake(for_room);
    }
  }

  result<> fail_queue_pair(std::uint32_t number) override {
    return office_ && office_->queue->number() == number
               ? fail(errc::link_lost, "the device reported a fault of the datagram queue pair")
               : result<>{};
  }

  [[nodiscard]] bool routes_hold() const override {
    return !office_ || std::ranges::all_of(office_->boxes, [&](const auto& each) {
      return each.second->way().holds(channel()->owner());
    });
  }

  std::shared_ptr<post_office> office_;
  std::vector<ud_queue::datagram> arrived_;
};

} // namespace

std::unique_ptr<link_source> make_ud_nic(std::shared_ptr<rdma_port> source) {
  return std::make_unique<ud_nic>(std::move(source));
}

} // namespace weft::detail
