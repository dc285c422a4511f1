#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "actors/messages.hpp"
#include "actors/supervision/tree.hpp"
#include "base/exhaustion.hpp"
#include "base/fork.hpp"

namespace weft::detail {

struct node_context;

/// A queue that has an actor. The supervisor holds it and lends it to each life, so what is in it
/// survives a restart. Any thread, except where said.
class served_queue : public interface {
public:
  /// For a queue that is filled where no message can be sent: the actor also serves when this is
  /// readable, after quiet() has made it stop.
  [[nodiscard]] virtual std::optional<io_handle> bell() const noexcept { return std::nullopt; }
  virtual void quiet() noexcept {}

  /// Does whatever is due. The actor calls it, on its shard.
  virtual void serve() = 0;

  /// Lets go of descriptors and of the host's callbacks. The actor has gone for good.
  virtual void shut_down() = 0;

  void announce() { actor_.send(queue_changed{}); }

  /// Has the actor exit.
  void retire() {
    retired_ = true;
    announce();
  }

private:
  friend class queue_actor;

  actor_slot<queue_interface> actor_;
  std::atomic<bool> retired_{false};
};

/// Has `supervisor`, which is on `loop`, run an actor named `kind`-N for the queue. The queue is
/// shut down when that leaves the tree. Only while the runtime's gate is open.
void start_queue_actor(node_context& node, const node_ptr& supervisor,
                       const std::shared_ptr<event_loop>& loop, const std::string& kind,
                       const std::shared_ptr<served_queue>& queue);

/// The reference for a host's handles: when the last of them goes, the actor exits.
template <class Queue>
[[nodiscard]] std::shared_ptr<Queue> retiring_with_handles(std::shared_ptr<Queue> queue) {
  return {queue.get(), unless_inherited([queue](Queue* /*same*/) {
            const auto whole = critical_section{};
            queue->retire();
          })};
}

} // namespace weft::detail
