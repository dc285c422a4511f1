#pragma once

#include "actors/queues/feeding_actor.hpp"
#include "runtime/queues/unmap_queue_state.hpp"

#include <memory>
#include <utility>

namespace weft::detail {

/// The actor of an unmap queue. The thread that learns of an unmap may not allocate, and so cannot
/// send a message. It rings a descriptor, which this actor watches.
class notifier_queue_actor final : public feeding_actor<unmap_event>, io_watcher {
public:
  notifier_queue_actor(actor_ref<notifier_queue_interface> self,
                       std::shared_ptr<feed<unmap_event>> lent, unmap_queue_state& queue)
      : feeding_actor{std::move(self), std::move(lent)},
        queue_{&queue},
        watch_{self_->loop().events(), io_handle{queue.bell().handle()}, *this} {}

private:
  void on_ready() override {
    self_->activate([this] {
      queue_->bell().clear();
      feed_->push();
    });
  }

  unmap_queue_state* queue_; ///< The feed keeps it.
  io_watch watch_;
};

} // namespace weft::detail
