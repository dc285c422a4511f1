#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>

#include "sleeper.hpp"

namespace weft::detail::foreign {

/// Events or log records that may wait in an inbox. Further ones are dropped.
inline constexpr std::size_t max_waiting_notices = 65536;

/// Carries items from the shards to a host that cannot run its code on a shard. The host waits
/// here, or on the descriptor. Whoever pushes bounds the items. Any thread.
template <class Item>
class inbox {
public:
  /// Throws std::system_error if there is no descriptor to be had.
  inbox() : descriptor_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
    if (descriptor_ < 0) {
      throw std::system_error{errno, std::generic_category(), "eventfd"};
    }
  }
  inbox(const inbox&) = delete;
  inbox& operator=(const inbox&) = delete;
  ~inbox() { ::close(descriptor_); }

  /// Call it once, before any wait() or wake().
  void wait_with(sleeper waiting) { sleeper_ = std::move(waiting); }

  /// Readable while there is an item or the inbox is closed, if it is being watched.
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

  /// While nobody sleeps on the descriptor, a push needs no system call.
  void watch_descriptor(bool watched) {
    const auto lock = std::scoped_lock{mutex_};
    watched_ = watched;
    update_descriptor();
  }

  /// False once the inbox is closed, and `item` is then left as it was.
  bool push(Item&& item) {
    const auto lock = std::scoped_lock{mutex_};
    if (closed_) {
      return false;
    }
    items_.push_back(std::move(item));
    if (items_.size() == 1) {
      announce();
    }
    return true;
  }

  [[nodiscard]] std::optional<Item> take() {
    if (!has_news()) {
      return std::nullopt;
    }
    const auto lock = std::scoped_lock{mutex_};
    if (items_.empty()) {
      return std::nullopt;
    }
    auto oldest = std::optional<Item>{std::move(items_.front())};
    items_.pop_front();
    has_news_.store(!items_.empty() || closed_, std::memory_order_relaxed);
    update_descriptor();
    return oldest;
  }

  /// Whether there is an item, or the inbox is closed. It takes no lock, and so is for spinning.
  [[nodiscard]] bool has_news() const noexcept { return has_news_.load(std::memory_order_relaxed); }

  /// Blocks until there is an item. Says `timed_out`, `cancelled` after wake(), `would_deadlock`,
  /// or `closed` if the inbox is empty and it or its runtime has closed.
  [[nodiscard]] result<> wait(duration timeout) {
    using clock = std::chrono::steady_clock;
    const auto deadline = clock::now() + std::min<duration>(timeout, std::chrono::years{100});
    auto lock = std::unique_lock{mutex_};
    auto slept = result<>{};
    while (items_.empty()) {
      if (closed_ || std::exchange(woken_, false)) {
        return tl::unexpected{error{closed_ ? errc::closed : errc::cancelled}};
      }
      if (!slept) {
        return slept.error().code() == errc::closed
                   ? tl::unexpected{error{errc::closed, "the runtime is gone"}}
                   : slept;
      }
      if (!has_leader_) {
        slept = lead(lock, deadline - clock::now());
      } else if (leader_left_.wait_until(lock, deadline) == std::cv_status::timeout) {
        slept = tl::unexpected{error{errc::timed_out}};
      }
    }
    return {};
  }

  /// Ends one wait, or if there is none, the next.
  void wake() {
    const auto lock = std::scoped_lock{mutex_};
    woken_ = true;
    wake_leader();
  }

  /// Refuses further items. Those that are here can still be taken.
  void close() {
    const auto lock = std::scoped_lock{mutex_};
    closed_ = true;
    announce();
    sleeper_.reset(); // It keeps the runtime, whose handlers and log keep this inbox.
  }

  [[nodiscard]] bool is_closed() const {
    const auto lock = std::scoped_lock{mutex_};
    return closed_;
  }

private:
  /// The sleeper takes one thread, and the others wait for that thread.
  result<> lead(std::unique_lock<std::mutex>& lock, duration timeout) {
    has_leader_ = true;
    const auto mine = *sleeper_;
    lock.unlock();
    auto slept = mine.sleep(timeout);
    lock.lock();
    has_leader_ = false;
    leader_left_.notify_all();
    return slept;
  }

  void announce() {
    has_news_.store(true, std::memory_order_relaxed);
    update_descriptor();
    wake_leader();
  }

  void wake_leader() {
    if (has_leader_ && sleeper_) {
      sleeper_->wake();
    }
  }

  void update_descriptor() noexcept {
    const bool wanted = watched_ && has_news();
    if (auto count = eventfd_t{}; std::exchange(readable_, wanted) != wanted) {
      wanted ? ::eventfd_write(descriptor_, 1) : ::eventfd_read(descriptor_, &count);
    }
  }

  std::optional<sleeper> sleeper_;
  int descriptor_;
  std::atomic<bool> has_news_{
      false}; ///< Relaxed: it is written under the mutex, which has the items.

  mutable std::mutex mutex_;
  std::condition_variable leader_left_;
  std::deque<Item> items_;
  bool watched_ = false;
  bool readable_ = false;
  bool has_leader_ = false;
  bool woken_ = false;
  bool closed_ = false;
};

} // namespace weft::detail::foreign
