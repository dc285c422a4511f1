#pragma once

#include <map>
#include <memory>
#include <mutex>

#include <weft/domain.hpp>

#include "actors/node_context.hpp"

namespace weft::detail {

template <class T>
class inbox;

/// A domain's subscriptions. Each has a queue that outlives its subscribers, so that what one has
/// not seen goes to the next. Any thread.
class inbox_set {
public:
  // Each gives the handler that fills the queue.
  [[nodiscard]] result<message_handler> subscribe(node_context& node, message_id id,
                                                  subscriber<delivered_message> target);
  [[nodiscard]] result<call_handler> subscribe(node_context& node, message_id id,
                                               subscriber<request> target);
  [[nodiscard]] result<event_handler> subscribe(node_context& node,
                                                subscriber<endpoint_event> target);

  /// Has their actors exit.
  void close();

private:
  template <class T>
  [[nodiscard]] result<std::shared_ptr<inbox<T>>> attach(node_context& node,
                                                         std::shared_ptr<inbox<T>>& slot,
                                                         subscriber<T> target);

  std::mutex mutex_;
  std::map<message_id, std::shared_ptr<inbox<delivered_message>>> messages_;
  std::map<message_id, std::shared_ptr<inbox<request>>> calls_;
  std::shared_ptr<inbox<endpoint_event>> events_;
};

} // namespace weft::detail
