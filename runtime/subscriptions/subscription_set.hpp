#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <weft/domain.hpp>

#include <tuple>
#include <typeindex>
#include "runtime/node/node_context.hpp"

namespace weft::detail {

/// The handlers that fill a subscription's queue. Those that it has no use for are empty.
struct subscription_handlers {
  message_handler on_message{};
  call_handler on_call{};
  event_handler on_event{};
};

/// A domain's subscriptions. Each has a queue that outlives its subscribers, so that what one has
/// not taken goes to the next. Any thread.
class subscription_set {
public:
  /// Finds or makes the queue of `Item` for these topics, and gives it a new subscriber.
  template <class Item>
  [[nodiscard]] result<subscription_handlers> subscribe(node_context& node, topics wanted,
                                                        subscriber<Item> target);

  /// Has their actors exit.
  void close();

private:
  using key = std::tuple<std::type_index, std::vector<message_id>, std::vector<message_id>, bool>;

  /// Whether a subscriber to `wanted` would overtake what another's queue holds.
  [[nodiscard]] bool would_strand_items(const key& wanted) const;

  std::mutex mutex_;
  std::map<key, std::shared_ptr<subscription_queue_base>> queues_;
};

} // namespace weft::detail
