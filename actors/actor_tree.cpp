#include "actors/actor_tree.hpp"

#include "actors/acceptor_actor.hpp"
#include "actors/endpoint/endpoint_actor.hpp"
#include "actors/monitor_actor.hpp"
#include "actors/nic_actor.hpp"
#include "actors/queues/completion_queue_actor.hpp"
#include "actors/queues/notifier_queue_actor.hpp"
#include "runtime/queues/completion_queue_state.hpp"
#include "runtime/session/session_state.hpp"
#include "runtime/subscriptions/subscription_queue.hpp"

#include <fmt/format.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace weft::detail {

actor_tree::actor_tree(node_context& node, caf::actor_system* system, exit_handler root_exited)
    : node_{&node}, system_{system}, tree_{[&node] { return node.environment->random(); }} {
  tree_.observe_failures([&log = node.log](const std::string& name, const error& why) {
    log.write(spends_budget(why) ? log_level::error : log_level::warning,
              [&] { return fmt::format("the actor {} failed: {}", name, why.message()); });
  });
  root_ = tree_.plant(supervisor("runtime", 0, supervisor_kind::runtime), std::move(root_exited));
  notifiers_ = tree_.add(root_, supervisor("notifiers", 0, supervisor_kind::notifiers));
  tree_.add(root_, worker_spec("acceptor", system_, node.shards.front().loop,
                               acceptor_behaviour(node, tree_)));
  for (std::size_t index = 0; index < node.shards.size(); ++index) {
    const auto shard =
        tree_.add(root_, supervisor(fmt::format("shard-{}", index), index, supervisor_kind::shard));
    shards_.push_back(
        {tree_.add(shard, supervisor("nics", index, supervisor_kind::nics)),
         tree_.add(shard, supervisor("queues", index, supervisor_kind::queues)),
         tree_.add(shard, supervisor("endpoints", index, supervisor_kind::endpoints))});
  }
}

child_spec actor_tree::supervisor(std::string name, std::size_t shard, supervisor_kind kind) {
  const bool ordered = kind == supervisor_kind::runtime || kind == supervisor_kind::shard;
  const auto policy =
      supervisor_policy{ordered ? strategy::one_for_one : strategy::pool,
                        node_->options.restart_intensity, node_->options.restart_period};
  const auto& place = node_->shards[shard];
  return supervisor_spec(std::move(name), system_, place.loop, policy,
                         place.counters->actor_restarts[kind]);
}

const node_ptr& actor_tree::host_root() {
  if (!host_) {
    host_ = tree_.add(root_, supervisor("host", 0, supervisor_kind::host));
  }
  return host_;
}

template <class Interface>
child_spec actor_tree::worker(std::string name, std::size_t shard,
                              behaviour_factory<Interface> make) {
  auto spec = worker_spec(std::move(name), system_, node_->shards[shard].loop, std::move(make));
  spec.restart = restart_kind::transient;
  return spec;
}

std::string actor_tree::numbered(std::string_view kind) {
  return fmt::format("{}-{}", kind, ++queues_made_);
}

void actor_tree::launch(const std::shared_ptr<endpoint_state>& endpoint) {
  const auto shard = endpoint->shard().index;
  auto spec =
      worker(fmt::format("endpoint-{}", endpoint->serial()), shard, endpoint_behaviour(endpoint));
  spec.orphaned = [endpoint] {
    endpoint->owned().distrust({errc::actor_failed, "the session was lost with a failed actor"});
  };
  spec.given_up = [endpoint](const error& why) { endpoint->owned().end(why); };
  tree_.add(shards_[shard].endpoints, std::move(spec));
}

void actor_tree::launch(const std::shared_ptr<nic_state>& nic, const std::string& name,
                        std::size_t shard) {
  tree_.add(shards_[shard].nics, worker(name, shard, nic_behaviour(nic)));
}

template <class Actor, class Item>
void actor_tree::launch_feed(std::shared_ptr<feed_source<Item>> queue, std::string_view kind,
                             std::size_t shard) {
  const auto lent = std::make_shared<feed<Item>>(std::move(queue), *node_->shards[shard].counters);
  const auto make = [lent](actor_ref<queue_interface<Item>> self) {
    return std::make_unique<Actor>(std::move(self), lent);
  };
  tree_.add(shards_[shard].queues, worker<queue_interface<Item>>(numbered(kind), shard, make));
}

void actor_tree::launch(const std::shared_ptr<completion_queue_state>& queue, std::size_t shard) {
  launch_feed<completion_queue_actor, full_entry>(queue, "completions", shard);
}

void actor_tree::launch(const std::shared_ptr<subscription_queue_base>& queue) {
  const auto launch_typed =
      [this]<class Item>(const std::shared_ptr<subscription_queue<Item>>& it) {
        launch_feed<feeding_actor<Item>, Item>(it, "inbox", 0);
      };
  std::visit(launch_typed, queue->with_type());
}

void actor_tree::launch(const std::shared_ptr<unmap_queue_state>& queue) {
  const auto lent = std::make_shared<feed<unmap_event>>(queue, *node_->shards.front().counters);
  const auto make = [lent, &watches = *queue](actor_ref<notifier_queue_interface> self) {
    return std::make_unique<notifier_queue_actor>(std::move(self), lent, watches);
  };
  tree_.add(notifiers_, worker<notifier_queue_interface>(numbered("watches"), 0, make));
}

void actor_tree::launch(const std::shared_ptr<registration_cache>& cache) {
  tree_.add(notifiers_, worker(numbered("cache"), 0, cache_monitor_behaviour(cache)));
}

void actor_tree::launch(const std::shared_ptr<device_monitor>& monitor) {
  tree_.add(notifiers_, worker(numbered("devices"), 0, device_monitor_behaviour(monitor)));
}

} // namespace weft::detail
