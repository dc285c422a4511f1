#include "runtime/subscriptions/subscription_set.hpp"

#include <algorithm>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/subscriptions/subscription_queue.hpp"

namespace weft::detail {

namespace {

std::vector<message_id> as_set(std::vector<message_id> ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

template <class Item>
subscription_handlers handlers_of(const std::shared_ptr<subscription_queue<Item>>& queue) {
  auto made = subscription_handlers{};
  if constexpr (std::is_constructible_v<Item, delivered_message>) {
    made.on_message = [queue](message arrived) {
      queue->add(delivered_message{arrived.endpoint(), arrived.id(), arrived.retain()});
    };
  }
  if constexpr (std::is_constructible_v<Item, request>) {
    made.on_call = [queue](request asked) { queue->add(std::move(asked)); };
  }
  if constexpr (std::is_constructible_v<Item, endpoint_event>) {
    made.on_event = [queue](const endpoint_event& event) { queue->add(event); };
  }
  return made;
}

} // namespace

template <class Item>
result<subscription_handlers> subscription_set::subscribe(node_context& node, topics wanted,
                                                          subscriber<Item> target) {
  const auto name = key{typeid(Item), as_set(std::move(wanted.messages)),
                        as_set(std::move(wanted.calls)), wanted.events};
  const auto lock = std::scoped_lock{mutex_};
  const auto start = [&] {
    if (!queues_.contains(name)) {
      node.actors->launch(queues_[name] = std::make_shared<subscription_queue<Item>>());
    }
    return result<>{};
  };
  return node.endpoints.while_open(start).map([&] {
    const auto queue = std::static_pointer_cast<subscription_queue<Item>>(queues_.at(name));
    queue->subscribe(std::move(target));
    return handlers_of(queue);
  });
}

template result<subscription_handlers> subscription_set::subscribe(node_context&, topics,
                                                                   subscriber<delivered_message>);
template result<subscription_handlers> subscription_set::subscribe(node_context&, topics,
                                                                   subscriber<request>);
template result<subscription_handlers> subscription_set::subscribe(node_context&, topics,
                                                                   subscriber<endpoint_event>);
template result<subscription_handlers> subscription_set::subscribe(node_context&, topics,
                                                                   subscriber<incoming>);

void subscription_set::close() {
  const auto lock = std::scoped_lock{mutex_};
  for (const auto& [name, queue] : std::exchange(queues_, {})) {
    queue->retire();
  }
}

} // namespace weft::detail
