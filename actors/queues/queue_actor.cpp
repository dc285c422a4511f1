#include "actors/queues/queue_actor.hpp"

#include <fmt/core.h>

#include "actors/node_context.hpp"

namespace weft::detail {

class queue_actor final : public behaviour<queue_interface>, io_watcher {
public:
  queue_actor(actor_ref<queue_interface> self, std::shared_ptr<served_queue> queue)
      : self_{std::move(self)}, queue_{std::move(queue)} {
    if (const auto bell = queue_->bell()) {
      watch_ = {self_->loop().events(), *bell, *this};
    }
    queue_->actor_.hold(self_);
    self_->send(queue_changed{}); // For whatever was announced to an earlier life, or to none.
  }

  ~queue_actor() override { queue_->actor_.hold(nullptr); }

  void handle(queue_changed& /*unused*/) override {
    if (queue_->retired_) {
      self_->quit();
    } else {
      queue_->serve();
    }
  }

private:
  void on_ready() override {
    self_->activate([this] {
      queue_->quiet();
      queue_->serve();
    });
  }

  actor_ref<queue_interface> self_;
  std::shared_ptr<served_queue> queue_;
  io_watch watch_;
};

void start_queue_actor(node_context& node, const node_ptr& supervisor,
                       const std::shared_ptr<event_loop>& loop, const std::string& kind,
                       const std::shared_ptr<served_queue>& queue) {
  const auto supervised = std::shared_ptr<served_queue>{
      queue.get(), [queue](served_queue* /*same*/) { queue->shut_down(); }};
  auto spec = worker_spec<queue_interface>(
      fmt::format("{}-{}", kind, ++node.queues_made), *node.actors, loop,
      [supervised](actor_ref<queue_interface> self) {
        return std::make_unique<queue_actor>(std::move(self), supervised);
      });
  spec.restart = restart_kind::transient;
  node.tree.add(supervisor, std::move(spec));
}

} // namespace weft::detail
