#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include <weft/batch.hpp>

#include "base/assert.hpp"
#include "base/exhaustion.hpp"
#include "base/fork.hpp"
#include "base/interface.hpp"
#include "runtime/shard/call_host.hpp"
#include "runtime/shard/mailbox.hpp"

namespace weft::detail {

inline constexpr std::size_t max_feed_batch = 4096;

/// Counts a queue's subscribers from 1.
enum class subscriber_number : std::uint64_t { none = 0 };

// What the actor of any queue with a subscriber takes.

template <class T>
struct subscriber_set {
  std::shared_ptr<subscriber<T>> target; ///< Null for none.
  subscriber_number number;
};

struct batch_released {
  subscriber_number sent_to;
  std::size_t items_returned; ///< They are back in the queue.
};

/// The queue has just stopped being empty.
struct items_ready {};

/// The host's last handle has gone, or the domain has closed.
struct queue_closed {};

/// A queue whose actor can push its items to a subscriber. Any thread.
template <class T>
class feed_source : public interface {
public:
  using mailbox_type = mailbox<subscriber_set<T>, batch_released, items_ready, queue_closed>;

  [[nodiscard]] mailbox_type& actor() noexcept { return actor_; }

  /// No batch is begun for an earlier subscriber after this, though its actor has yet to hear.
  void subscribe(subscriber<T> target) {
    auto shared = target ? std::make_shared<subscriber<T>>(std::move(target)) : nullptr;
    auto lock = std::unique_lock{subscriber_mutex_};
    const auto number = subscriber_number{++subscribers_};
    current_ = shared ? number : subscriber_number::none;
    lock.unlock();
    actor_.send(subscriber_set<T>{std::move(shared), number});
  }

  [[nodiscard]] subscriber_number current_subscriber() const noexcept { return current_; }
  [[nodiscard]] bool has_subscriber() const noexcept { return current_ != subscriber_number::none; }

  /// A subscriber that leaves items in a batch has probably died, so it gets no more.
  void release_batch(subscriber_number sent_to, std::span<T> untaken) {
    if (auto expected = sent_to; !untaken.empty()) {
      current_.compare_exchange_strong(expected, subscriber_number::none);
      put_back(untaken);
    }
    actor_.send(batch_released{sent_to, untaken.size()});
  }

  /// Moves up to max_feed_batch of the oldest items to `items`.
  virtual void take_batch(std::vector<T>& items) = 0;

  /// Lets go of descriptors and of the host's things. The actor has gone for good.
  virtual void shut_down() = 0;

protected:
  /// They are older than all in the queue.
  virtual void put_back(std::span<T> items) = 0;

private:
  mailbox_type actor_;
  std::mutex subscriber_mutex_;
  std::uint64_t subscribers_ = 0;
  std::atomic<subscriber_number> current_{subscriber_number::none};
};

/// A queue's subscriber and its credit, which the queue's actor owns. CAF's mailboxes have no
/// bound, so there is one credit: the next batch goes when the last has been destroyed.
template <class T>
class feed {
public:
  feed(std::shared_ptr<feed_source<T>> source, shard_counters& counters) noexcept
      : source_{std::move(source)}, counters_{&counters} {}
  feed(const feed&) = delete;
  feed& operator=(const feed&) = delete;

  ~feed() {
    source_->actor().close();
    source_->shut_down();
  }

  [[nodiscard]] feed_source<T>& source() const noexcept { return *source_; }

  void handle(subscriber_set<T>& change) {
    if (change.number > number_) { // Those of two threads may come in either order.
      number_ = change.number;
      target_ = std::move(change.target);
    }
    push();
  }

  void handle(const batch_released& released) {
    WEFT_ASSERT(!has_credit_);
    has_credit_ = true;
    if (released.items_returned != 0 && released.sent_to == number_) {
      target_ = nullptr;
    }
    push();
  }

  /// Sends a batch, if there are items, a subscriber and credit.
  void push() {
    if (!target_ || !has_credit_ || source_->current_subscriber() != number_) {
      return;
    }
    auto made = std::make_unique<contents>();
    source_->take_batch(made->items);
    if (made->items.empty()) {
      return;
    }
    has_credit_ = false;
    auto on_release = [source = std::weak_ptr{source_}, sent_to = number_](contents* ended) {
      const auto whole = critical_section{};
      const auto owned = std::unique_ptr<contents>{ended};
      if (const auto alive = source.lock()) {
        alive->release_batch(sent_to, std::span{owned->items}.subspan(owned->taken_count()));
      }
    };
    auto lent = batch<T>{{made.release(), unless_inherited(std::move(on_release))}};
    call_host(*counters_, [&] { (*target_)(std::move(lent)); });
  }

private:
  using contents = typename batch<T>::contents;

  std::shared_ptr<feed_source<T>> source_;
  shard_counters* counters_;
  std::shared_ptr<subscriber<T>> target_;
  subscriber_number number_ = subscriber_number::none;
  bool has_credit_ = true;
};

/// The reference for a host's handles: when the last of them goes, the queue is retired.
template <class Queue>
[[nodiscard]] std::shared_ptr<Queue> retiring_with_handles(std::shared_ptr<Queue> queue) {
  return {queue.get(), unless_inherited([queue](Queue* /*same*/) {
            const auto whole = critical_section{};
            queue->retire();
          })};
}

} // namespace weft::detail
