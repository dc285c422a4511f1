#include "transport/verbs/completions.hpp"

#include <fcntl.h>

#include <cerrno>

namespace weft::detail {

result<std::shared_ptr<completion_channel>> completion_channel::open(std::shared_ptr<device> owner,
                                                                     nic_host& host) {
  auto made = std::make_shared<completion_channel>();
  made->device_ = std::move(owner);
  made->channel_.reset(::ibv_create_comp_channel(made->device_->context()));
  if (!made->channel_ || ::fcntl(made->channel_->fd, F_SETFL, O_NONBLOCK) != 0) {
    return fail_system(errc::transport_unavailable, "ibv_create_comp_channel", errno);
  }
  made->file_ = closed_in_children{made->channel_->fd};
  made->host_ = &host;
  made->watch_ = {host.events(), io_handle{made->channel_->fd}, host};
  return made;
}

void completion_channel::acknowledge() noexcept {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (::ibv_get_cq_event(get(), &queue, &context) == 0) {
    ::ibv_ack_cq_events(queue, 1); // At once: ibv_destroy_cq waits for every event's.
  }
}

void completion_channel::abandon() noexcept {
  host_ = nullptr;
  watch_ = {};
}

result<> completion_source::create(std::shared_ptr<completion_channel> channel,
                                   std::size_t entries) {
  channel_ = std::move(channel);
  auto& owner = channel_->owner();
  const auto create = [&] {
    return ::ibv_create_cq(owner.context(), static_cast<int>(entries), nullptr, channel_->get(),
                           owner.next_completion_vector());
  };
  return owner.create_queue("ibv_create_cq", create).and_then([this](ibv_cq* made) {
    queue_.reset(made);
    return arm();
  });
}

} // namespace weft::detail
