#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include <weft/batch.hpp>

#include "actors/node_context.hpp"
#include "actors/queues/queue_actor.hpp"
#include "base/exhaustion.hpp"
#include "base/fork.hpp"

namespace weft::detail {

inline constexpr std::size_t max_feed_batch = 4096;

/// Pushes a queue's items to a subscriber. CAF's mailboxes have no bound, so there is one credit:
/// the next batch goes when the last has been destroyed. Any thread, except where said.
template <class T>
class feed {
public:
  void subscribe(subscriber<T> target) {
    auto next = target ? std::make_shared<subscriber<T>>(std::move(target)) : nullptr;
    const auto lock = std::scoped_lock{mutex_};
    target_.swap(next);
  }

  [[nodiscard]] bool has_subscriber() {
    const auto lock = std::scoped_lock{mutex_};
    return target_ != nullptr;
  }

  /// The oldest item that came back unseen. These are older than all in the queue.
  [[nodiscard]] std::optional<T> take_returned() {
    const auto lock = std::scoped_lock{mutex_};
    if (returned_.empty()) {
      return std::nullopt;
    }
    auto oldest = std::move(returned_.front());
    returned_.pop_front();
    return oldest;
  }

  [[nodiscard]] std::list<T> take_all_returned() {
    const auto lock = std::scoped_lock{mutex_};
    return std::exchange(returned_, {});
  }

  template <class Test>
  void drop_returned_if(const Test& test) {
    const auto lock = std::scoped_lock{mutex_};
    returned_.remove_if(test);
  }

  /// On the shard of `owner`, of which this is a member. `fill` adds up to max_feed_batch items to
  /// a vector, and is called only if they can go.
  template <class Fill>
  void push(const std::shared_ptr<served_queue>& owner, shard_counters& counters, Fill fill) {
    auto made = std::make_unique<contents>();
    auto lock = std::unique_lock{mutex_};
    const auto target = target_;
    if (!target || lent_) {
      return;
    }
    std::ranges::move(returned_, std::back_inserter(made->items));
    returned_.clear();
    lock.unlock();
    if (made->items.empty()) {
      fill(made->items);
    }
    if (made->items.empty()) {
      return;
    }
    lock.lock();
    lent_ = true;
    lock.unlock();
    auto on_return = [this, queue = std::weak_ptr{owner},
                      sent_to = std::weak_ptr{target}](contents* ended) {
      const auto whole = critical_section{};
      const auto owned = std::unique_ptr<contents>{ended};
      if (const auto alive = queue.lock()) {
        take_back(*owned, sent_to.lock());
        alive->announce();
      }
    };
    auto lent = batch<T>{{made.release(), unless_inherited(std::move(on_return))}};
    call_host(counters, [&] { (*target)(std::move(lent)); });
  }

private:
  using contents = typename batch<T>::contents;

  void take_back(contents& ended, const std::shared_ptr<subscriber<T>>& sent_to) {
    const auto lock = std::scoped_lock{mutex_};
    lent_ = false;
    if (!ended.seen) {
      std::ranges::move(ended.items, std::back_inserter(returned_));
      target_ = target_ == sent_to ? nullptr : target_;
    }
  }

  std::mutex mutex_;
  std::shared_ptr<subscriber<T>> target_;
  std::list<T> returned_;
  bool lent_ = false;
};

} // namespace weft::detail
