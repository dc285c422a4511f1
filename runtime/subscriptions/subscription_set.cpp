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

bool overlap(const std::vector<message_id>& sorted, const std::vector<message_id>& others) {
  return std::ranges::any_of(others,
                             [&](message_id id) { return std::ranges::binary_search(sorted, id); });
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

bool subscription_set::would_strand_items(const key& wanted) const {
  if (const auto own = queues_.find(wanted); own != queues_.end() && own->second->is_orphaned()) {
    return false; // Or two such queues could keep each other from being emptied.
  }
  return std::ranges::any_of(queues_, [&wanted](const auto& each) {
    const auto& [type, messages, calls, events] = wanted;
    const auto& [other_type, other_messages, other_calls, other_events] = each.first;
    return each.first != wanted &&
           (overlap(messages, other_messages) || overlap(calls, other_calls) ||
            (events && other_events)) &&
           each.second->is_orphaned();
  });
}

template <class Item>
result<subscription_handlers> subscription_set::subscribe(node_context& node, topics wanted,
                                                          subscriber<Item> target) {
  const auto name = key{typeid(Item), as_set(std::move(wanted.messages)),
                        as_set(std::move(wanted.calls)), wanted.events};
  const auto lock = std::scoped_lock{mutex_};
  if (target && would_strand_items(name)) {
    return fail(errc::invalid_argument,
                "an earlier subscription to some of these topics has items that nobody has taken; "
                "subscribe to exactly its topics, and take them first");
  }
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
