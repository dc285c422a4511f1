#include <algorithm>
#include <cerrno>
#include <random>
#include <unordered_map>

#include "base/fifo.hpp"
#include "transport/datagram_link.hpp"
#include "transport/protocol/wire.hpp"
#include "transport/verbs/rdma_nic.hpp"
#include "transport/verbs/ud_queue.hpp"

namespace weft::detail {
namespace {

struct mailbox_description {
  rdma_address address;
  std::uint64_t name = 0;
  std::uint16_t max_bytes = 0;
  std::uint8_t link_layer = 0;

  void fields(auto& archive) {
    address.fields(archive);
    archive(name, max_bytes, link_layer);
  }
};

class ud_mailbox;

/// The one queue pair of a NIC, and the links that share it. They are called by name, because one
/// link's owner may destroy another.
struct post_office {
  std::unique_ptr<ud_queue> queue;
  std::unordered_map<std::uint64_t, ud_mailbox*> boxes{};
  fifo<std::uint64_t> with_mail{};
  fifo<std::uint64_t> waiting_for_room{};
  error fault{}; ///< The queue pair has failed.
};

class ud_mailbox final : public mailbox {
public:
  ud_mailbox(std::shared_ptr<post_office> office, const route& way)
      : office_{std::move(office)}, route_{way} {
    // Random, so that a late datagram of an earlier link, or a stranger's, finds no mailbox.
    auto entropy = std::random_device{};
    do {
      name_ = std::uniform_int_distribution<std::uint64_t>{}(entropy);
    } while (!office_->boxes.try_emplace(name_, this).second);
  }

  ~ud_mailbox() override {
    while (receive()) {
    }
    office_->boxes.erase(name_);
  }

  [[nodiscard]] const route& way() const noexcept { return route_; }
  [[nodiscard]] std::size_t max_bytes() const noexcept override { return max_bytes_; }

  [[nodiscard]] std::string describe() const override {
    return pack(
        mailbox_description{{route_.attributes.lid, route_.global_id, office_->queue->number()},
                            name_,
                            static_cast<std::uint16_t>(max_bytes_),
                            route_.attributes.link_layer});
  }

  result<> join(std::string_view description) override {
    const auto peer = unpack<mailbox_description>(description);
    if (!peer || peer->max_bytes < mtu_bytes(IBV_MTU_256) || peer->max_bytes % 8 != 0 ||
        peer->address.queue_pair > rdma_address::max_queue_pair) {
      return fail(errc::protocol_error, "the peer described its queue pair wrongly");
    }
    if (peer->link_layer != route_.attributes.link_layer) {
      return fail(errc::unreachable, "one RDMA port is InfiniBand and the other RoCE");
    }
    auto vector = route_.address_vector(peer->address);
    auto made = ud_destination{
        {::ibv_create_ah(office_->queue->completions().channel().owner().protection_domain(),
                         &vector),
         {}},
        peer->address.queue_pair};
    if (!made.handle) {
      return fail_system(errc::transport_unavailable,
                         "ibv_create_ah for " + to_string(peer->address), errno);
    }
    peer_ = std::make_shared<ud_destination>(std::move(made));
    peer_name_ = peer->name;
    max_bytes_ = std::min<std::size_t>(max_bytes_, peer->max_bytes);
    return {};
  }

  void report_to(io_watcher* listener) noexcept override { listener_ = listener; }

  bool can_send() override {
    const bool room = office_->queue->can_send();
    if (!room && !std::exchange(waits_for_room_, true)) {
      office_->waiting_for_room.push(name_);
    }
    return room;
  }

  void send(datagram_header header, const_bytes payload) override {
    header.mailbox = peer_name_;
    office_->queue->send(peer_, bytes_of(header), payload);
  }

  result<> post() override {
    return office_->queue->post().or_else([&](const error& why) { office_->fault = why; });
  }

  std::optional<const_bytes> receive() override {
    if (const auto read = std::exchange(being_read_, std::nullopt)) {
      office_->queue->recycle(*read);
    }
    if (mail_.empty()) {
      return std::nullopt;
    }
    being_read_ = mail_.front().slot;
    return mail_.pop().bytes;
  }

  /// False if nobody would read it.
  [[nodiscard]] bool deliver(const ud_queue::datagram& arrived) {
    if (listener_ == nullptr) {
      return false;
    }
    if (mail_.empty()) {
      office_->with_mail.push(name_);
    }
    mail_.push(arrived);
    return true;
  }

  void wake(bool for_room) {
    waits_for_room_ = waits_for_room_ && !for_room;
    if (listener_ != nullptr) {
      listener_->on_ready();
    }
  }

private:
  std::shared_ptr<post_office> office_;
  route route_;
  std::uint64_t name_ = 0;
  std::size_t max_bytes_ =
      std::min(office_->queue->max_bytes(), mtu_bytes(route_.attributes.active_mtu));
  std::shared_ptr<const ud_destination> peer_;
  std::uint64_t peer_name_ = 0;
  io_watcher* listener_ = nullptr;
  fifo<ud_queue::datagram> mail_;
  std::optional<std::uint32_t> being_read_;
  bool waits_for_room_ = false;
};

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
