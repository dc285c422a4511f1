#include "actors/queues/inbox.hpp"

#include <queue>
#include <type_traits>

#include "actors/endpoint/endpoint_state.hpp"
#include "actors/queues/event_backlog.hpp"
#include "actors/queues/feed.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_waiting_calls = 65536;

template <class T>
struct plain_backlog : std::queue<T> {
  T pop() {
    auto oldest = std::move(this->front());
    std::queue<T>::pop();
    return oldest;
  }
};

} // namespace

/// Items on their way from the shards to a subscriber.
template <class T>
class inbox final : public served_queue, public std::enable_shared_from_this<inbox<T>> {
public:
  using backlog =
      std::conditional_t<std::is_same_v<T, endpoint_event>, event_backlog, plain_backlog<T>>;

  explicit inbox(shard_counters& counters) noexcept : counters_{&counters} {}

  /// Has `push` add to the backlog, unless the inbox is shut down.
  template <class Push>
  void add(const Push& push) {
    const auto whole = critical_section{};
    auto lock = std::unique_lock{mutex_};
    const bool first = items_.empty();
    if (!shut_) {
      push(items_);
    }
    lock.unlock();
    if (first) {
      announce();
    }
  }

  [[nodiscard]] bool has_subscriber() { return feed_.has_subscriber(); }

  void subscribe(subscriber<T> target) {
    feed_.subscribe(std::move(target));
    announce();
  }

  void serve() override {
    feed_.push(this->shared_from_this(), *counters_, [this](std::vector<T>& batch) {
      const auto lock = std::scoped_lock{mutex_};
      while (!items_.empty() && batch.size() < max_feed_batch) {
        batch.push_back(items_.pop());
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
  backlog items_;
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
      // The receive budget bounds these.
      auto kept = delivered_message{arrived.endpoint(), arrived.id(), arrived.retain()};
      queue->add([&](auto& items) { items.push(std::move(kept)); });
    };
  });
}

result<call_handler> inbox_set::subscribe(node_context& node, message_id id,
                                          subscriber<request> target) {
  const auto lock = std::scoped_lock{mutex_};
  return attach(node, calls_[id], std::move(target)).map([](auto queue) -> call_handler {
    return [queue](request asked) {
      queue->add([&](auto& items) {
        if (items.size() < max_waiting_calls) {
          items.push(std::move(asked));
        }
      });
    };
  });
}

result<event_handler> inbox_set::subscribe(node_context& node, subscriber<endpoint_event> target) {
  const auto lock = std::scoped_lock{mutex_};
  return attach(node, events_, std::move(target)).map([](auto queue) -> event_handler {
    return [queue](const endpoint_event& event) {
      auto& source = endpoint_state::of(event.endpoint);
      const bool has_subscriber = queue->has_subscriber();
      auto dropped = event_backlog::event_list{}; // Destroyed outside the inbox's lock.
      queue->add([&](event_backlog& events) {
        dropped = events.add(event, source.host().is_first_event(), has_subscriber);
      });
      source.counters().dropped_events.add(dropped.size());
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
