#include "actors/queues/inbox.hpp"

#include <deque>

#include "actors/queues/feed.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_waiting_items = 65536;

} // namespace

/// Items on their way from the shards to a subscriber. It has no bound of its own: the receive
/// budget bounds messages, and each peer's window its calls.
template <class T>
class inbox final : public served_queue, public std::enable_shared_from_this<inbox<T>> {
public:
  explicit inbox(shard_counters& counters) noexcept : counters_{&counters} {}

  /// Drops the item if `limit` of them wait.
  void add(T item, std::size_t limit = ~std::size_t{0}) {
    auto lock = std::unique_lock{mutex_};
    const bool first = items_.empty();
    if (items_.size() < limit && !shut_) {
      items_.push_back(std::move(item));
    }
    lock.unlock();
    if (first) {
      announce();
    }
  }

  void subscribe(subscriber<T> target) {
    feed_.subscribe(std::move(target));
    announce();
  }

  void serve() override {
    feed_.push(this->shared_from_this(), *counters_, [this](std::vector<T>& batch) {
      const auto lock = std::scoped_lock{mutex_};
      for (; !items_.empty() && batch.size() < max_feed_batch; items_.pop_front()) {
        batch.push_back(std::move(items_.front()));
      }
    });
  }

  void shut_down() override {
    feed_.subscribe({});
    const auto unseen = feed_.take_all_returned();
    auto lock = std::unique_lock{mutex_};
    shut_ = true;
    const auto dropped = std::exchange(items_, {});
    lock.unlock();
  }

private:
  shard_counters* counters_;
  std::mutex mutex_;
  std::deque<T> items_;
  bool shut_ = false;
  feed<T> feed_;
};

template <class T>
result<std::shared_ptr<inbox<T>>> inbox_set::attach(node_context& node,
                                                    std::shared_ptr<inbox<T>>& slot,
                                                    subscriber<T> target) {
  const auto start = [&] {
    const auto& shard = node.shards.front();
    if (!slot) {
      slot = std::make_shared<inbox<T>>(*shard.counters);
      start_queue_actor(node, shard.queue_supervisor, shard.loop, "inbox", slot);
    }
    return result<>{};
  };
  return node.endpoints.while_open(start).map([&] {
    slot->subscribe(std::move(target));
    return slot;
  });
}

result<message_handler> inbox_set::subscribe(node_context& node, message_id id,
                                             subscriber<delivered_message> target) {
  const auto lock = std::scoped_lock{mutex_};
  return attach(node, messages_[id], std::move(target)).map([](auto queue) -> message_handler {
    return [queue](message arrived) {
      queue->add({arrived.endpoint(), arrived.id(), arrived.retain()});
    };
  });
}

result<call_handler> inbox_set::subscribe(node_context& node, message_id id,
                                          subscriber<request> target) {
  const auto lock = std::scoped_lock{mutex_};
  return attach(node, calls_[id], std::move(target)).map([](auto queue) -> call_handler {
    return [queue](request asked) { queue->add(std::move(asked), max_waiting_items); };
  });
}

result<event_handler> inbox_set::subscribe(node_context& node, subscriber<endpoint_event> target) {
  const auto lock = std::scoped_lock{mutex_};
  return attach(node, events_, std::move(target)).map([](auto queue) -> event_handler {
    return [queue](const endpoint_event& event) {
      // The host has to act on these, and there are only so many for each endpoint.
      const bool vital = event.kind == event_kind::connected || event.kind == event_kind::reset ||
                         event.kind == event_kind::closed;
      queue->add(event, vital ? ~std::size_t{0} : max_waiting_items);
    };
  });
}

void inbox_set::close() {
  const auto retire = [](const auto& queue) {
    if (queue) {
      queue->retire();
    }
  };
  const auto lock = std::scoped_lock{mutex_};
  for (const auto& [id, queue] : std::exchange(messages_, {})) {
    retire(queue);
  }
  for (const auto& [id, queue] : std::exchange(calls_, {})) {
    retire(queue);
  }
  retire(std::exchange(events_, nullptr));
}

} // namespace weft::detail
