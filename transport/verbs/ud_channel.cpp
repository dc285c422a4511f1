#include "transport/verbs/ud_channel.hpp"

#include <cerrno>
#include <random>

#include "transport/protocol/wire.hpp"

namespace weft::detail {
namespace {

struct channel_description {
  rdma_address address;
  std::uint64_t name = 0;
  std::uint16_t max_bytes = 0;
  std::uint8_t link_layer = 0;

  void fields(auto& archive) {
    address.fields(archive);
    archive(name, max_bytes, link_layer);
  }
};

} // namespace

ud_channel::ud_channel(std::shared_ptr<ud_endpoint> endpoint, const route& way)
    : endpoint_{std::move(endpoint)}, route_{way} {
  // Random, so that a late datagram of an earlier link, or a stranger's, finds no channel.
  auto entropy = std::random_device{};
  do {
    name_ = std::uniform_int_distribution<std::uint64_t>{}(entropy);
  } while (!endpoint_->channels.try_emplace(name_, this).second);
}

ud_channel::~ud_channel() {
  while (receive()) {
  }
  endpoint_->channels.erase(name_);
}

std::string ud_channel::describe() const {
  return pack(
      channel_description{{route_.attributes.lid, route_.global_id, endpoint_->queue->number()},
                          name_,
                          static_cast<std::uint16_t>(max_bytes_),
                          route_.attributes.link_layer});
}

result<> ud_channel::join(std::string_view description) {
  const auto peer = unpack<channel_description>(description);
  if (!peer || peer->max_bytes < mtu_bytes(IBV_MTU_256) || peer->max_bytes % 8 != 0 ||
      peer->address.queue_pair > rdma_address::max_queue_pair) {
    return fail(errc::protocol_error, "the peer described its queue pair wrongly");
  }
  if (peer->link_layer != route_.attributes.link_layer) {
    return fail(errc::unreachable, "one RDMA port is InfiniBand and the other RoCE");
  }
  const auto made = std::make_shared<ud_destination>();
  made->owner = endpoint_->queue->completions().channel().owner().shared_from_this();
  made->queue_pair = peer->address.queue_pair;
  // On RoCE it waits up to a second for the neighbour's MAC address.
  joining_.emplace(made->owner.get(),
                   [made, vector = route_.address_vector(peer->address),
                    where = peer->address]() mutable -> result<> {
                     made->handle.reset(::ibv_create_ah(made->owner->protection_domain(), &vector));
                     const int number = errno;
                     return made->handle
                                ? result<>{}
                                : fail_system(errc::transport_unavailable,
                                              "ibv_create_ah for " + to_string(where), number);
                   });
  peer_ = made;
  peer_name_ = peer->name;
  max_bytes_ = std::min<std::size_t>(max_bytes_, peer->max_bytes);
  return {};
}

result<bool> ud_channel::finish_joining(waker& clock) {
  const auto joined = joining_ ? joining_->outcome() : result<>{};
  if (!joined) {
    clock.wake_by(joining_->next_look(clock.now()));
    return false;
  }
  joining_.reset();
  return joined->map([] { return true; });
}

bool ud_channel::can_send() {
  const bool room = endpoint_->queue->can_send();
  if (!room && !std::exchange(waits_for_room_, true)) {
    endpoint_->waiting_for_room.push(name_);
  }
  return room;
}

void ud_channel::send(datagram_header header, const_bytes payload) {
  header.channel = peer_name_;
  endpoint_->queue->send(peer_, bytes_of(header), payload);
}

result<> ud_channel::post() {
  return endpoint_->queue->post().or_else([&](const error& why) { endpoint_->fault = why; });
}

std::optional<const_bytes> ud_channel::receive() {
  if (const auto read = std::exchange(being_read_, std::nullopt)) {
    endpoint_->queue->recycle(*read);
  }
  if (mail_.empty()) {
    return std::nullopt;
  }
  being_read_ = mail_.front().slot;
  return mail_.pop().bytes;
}

bool ud_channel::deliver(const ud_queue::datagram& arrived) {
  if (listener_ == nullptr) {
    return false;
  }
  if (mail_.empty()) {
    endpoint_->with_mail.push(name_);
  }
  mail_.push(arrived);
  return true;
}

void ud_channel::wake(bool for_room) {
  waits_for_room_ = waits_for_room_ && !for_room;
  if (listener_ != nullptr) {
    listener_->on_ready();
  }
}

} // namespace weft::detail
