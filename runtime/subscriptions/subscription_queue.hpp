#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <weft/domain.hpp>

#include <queue>
#include <tuple>
#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/queues/feed.hpp"
#include "runtime/subscriptions/event_backlog.hpp"

namespace weft::detail {

template <class Item>
class subscription_queue;

class subscription_queue_base : public interface {
public:
  using typed = std::variant<std::shared_ptr<subscription_queue<delivered_message>>,
                             std::shared_ptr<subscription_queue<request>>,
                             std::shared_ptr<subscription_queue<endpoint_event>>,
                             std::shared_ptr<subscription_queue<incoming>>>;

  [[nodiscard]] virtual typed with_type() = 0;

  /// Whether it holds items, and has no subscriber to take them.
  [[nodiscard]] virtual bool is_orphaned() = 0;
  /// Has its actor exit.
  virtual void retire() = 0;
};

/// Messages, calls and events on their way from the shards to a subscriber, in the order in which
/// they came. `Item` is one of the three, or weft::incoming for any. Any thread.
template <class Item>
class subscription_queue final : public feed_source<Item>,
                                 public subscription_queue_base,
                                 public std::enable_shared_from_this<subscription_queue<Item>> {
public:
  static constexpr std::size_t max_waiting_calls = 65536;

  /// The receive budget bounds these.
  void add(delivered_message kept) {
    add_with([&] {
      events_.note_traffic(kept.source);
      traffic_.push({++added_, std::move(kept)});
    });
  }

  void add(request asked) {
    add_with([&] {
      if (waiting_calls_ < max_waiting_calls) {
        ++waiting_calls_;
        events_.note_traffic(asked.endpoint());
        traffic_.push({++added_, std::move(asked)});
      }
    });
  }

  /// On the shard of the event's endpoint.
  void add(const endpoint_event& event) {
    auto& source = endpoint_state::of(event.endpoint);
    auto dropped = event_backlog::event_list{}; // Destroyed outside the lock.
    add_with([&] {
      dropped = events_.add({++added_, event}, source.events_told == 1, this->has_subscriber());
    });
    source.shard().counters->dropped_events.add(dropped.size());
  }

  void take_batch(std::vector<Item>& items) override {
    const auto lock = std::scoped_lock{mutex_};
    while (!is_empty() && items.size() < max_feed_batch) {
      items.push_back(take_oldest());
    }
  }

  void shut_down() override {
    auto lock = std::unique_lock{mutex_};
    shut_ = true;
    const auto dropped = std::tuple{std::exchange(returned_, {}), std::exchange(traffic_, {}),
                                    std::exchange(events_, {})};
    lock.unlock();
  }

  [[nodiscard]] typed with_type() override { return this->shared_from_this(); }
  [[nodiscard]] bool is_orphaned() override {
    const auto lock = std::scoped_lock{mutex_};
    return !this->has_subscriber() && !is_empty();
  }

  void retire() override { this->actor().send(queue_closed{}); }

private:
  struct numbered {
    std::uint64_t number;
    Item item;
  };

  [[nodiscard]] bool is_empty() const noexcept {
    return returned_.empty() && traffic_.empty() && events_.empty();
  }

  template <class Push>
  void add_with(const Push& push) {
    const auto whole = critical_section{};
    auto lock = std::unique_lock{mutex_};
    const bool was_empty = is_empty();
    if (!shut_) {
      push();
    }
    lock.unlock();
    if (was_empty) {
      this->actor().send(items_ready{});
    }
  }

  [[nodiscard]] Item take_oldest() {
    if (!returned_.empty()) {
      auto oldest = std::move(returned_.front());
      returned_.pop_front();
      return oldest;
    }
    if constexpr (std::is_constructible_v<Item, endpoint_event>) {
      if (!events_.empty() &&
          (traffic_.empty() || events_.next_number() < traffic_.front().number)) {
        return events_.pop();
      }
    }
    auto oldest = std::move(traffic_.front().item);
    traffic_.pop();
    if constexpr (std::is_same_v<Item, incoming>) {
      waiting_calls_ -= std::holds_alternative<request>(oldest) ? 1U : 0U;
    } else {
      waiting_calls_ -= std::is_same_v<Item, request> ? 1U : 0U;
    }
    return oldest;
  }

  void put_back(std::span<Item> items) override {
    const auto lock = std::scoped_lock{mutex_};
    if (!shut_) {
      returned_.insert(returned_.begin(), std::move_iterator{items.begin()},
                       std::move_iterator{items.end()});
    }
  }

  std::mutex mutex_;
  std::list<Item> returned_; ///< By a subscriber, and so older than the rest.
  std::queue<numbered> traffic_;
  event_backlog events_;
  std::uint64_t added_ = 0;
  std::size_t waiting_calls_ = 0;
  bool shut_ = false;
};

} // namespace weft::detail
