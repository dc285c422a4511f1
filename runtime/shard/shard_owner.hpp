#pragma once

#include <atomic>

#include "base/biased_mutex.hpp"

namespace weft::detail {

/// Says which thread may use a shard. Any thread.
///
/// A shard has one owner at a time, or none. The thread that last took it to turn it is the
/// shard's thread. Only that one takes it just to send: any other would keep the shard from being
/// turned, so it queues its operation.
class shard_owner {
public:
  /// Owns the shard for a scope, if the caller is the shard's thread and nobody else has it.
  class scope {
  public:
    explicit scope(shard_owner& owner) noexcept {
      if (owner.is_shards_thread()) [[likely]] {
        taken_ = !owner.holds_it() && owner.try_take_to_send() ? &owner : nullptr;
        owns_ = taken_ != nullptr || owner.holds_it();
      }
    }
    scope(const scope&) = delete;
    scope& operator=(const scope&) = delete;

    ~scope() {
      if (taken_ != nullptr) {
        taken_->release();
      }
    }

    explicit operator bool() const noexcept { return owns_; }

  private:
    shard_owner* taken_ = nullptr;
    bool owns_ = false;
  };

  // Relaxed: only a thread's own stores can make these two true for it.
  [[nodiscard]] bool is_shards_thread() const noexcept {
    return thread_.load(std::memory_order_relaxed) == this_thread();
  }
  [[nodiscard]] bool is_this_thread() const noexcept { return is_shards_thread() && holds_it(); }

  // These make the caller the shard's thread, as in biased_mutex.
  void take() noexcept {
    mutex_.lock();
    note_taken(true);
  }
  [[nodiscard]] bool try_take() noexcept { return note_taken(mutex_.try_lock()); }
  [[nodiscard]] bool try_take_for(duration patience) noexcept {
    return note_taken(mutex_.try_lock_for(patience));
  }

  void release() noexcept {
    WEFT_ASSERT(holds_it());
    holder_.store(nullptr, std::memory_order_relaxed);
    mutex_.unlock();
  }

  /// The same, and the shard is left without a thread.
  void abandon() noexcept {
    thread_.store(nullptr, std::memory_order_relaxed);
    release();
  }

private:
  [[nodiscard]] bool holds_it() const noexcept {
    return holder_.load(std::memory_order_relaxed) == this_thread();
  }

  bool note_taken(bool taken) noexcept {
    if (taken) {
      if (!is_shards_thread()) {
        thread_.store(this_thread(), std::memory_order_relaxed);
      }
      holder_.store(this_thread(), std::memory_order_relaxed);
    }
    return taken;
  }

  [[nodiscard]] bool try_take_to_send() noexcept {
    if (!mutex_.try_lock()) [[unlikely]] {
      return false;
    }
    if (!is_shards_thread()) [[unlikely]] { // Another has just turned it.
      mutex_.unlock();
      return false;
    }
    holder_.store(this_thread(), std::memory_order_relaxed);
    return true;
  }

  /// Every sender reads this, so it is apart from what changes in every turn.
  alignas(128) std::atomic<const void*> thread_{nullptr};
  alignas(128) std::atomic<const void*> holder_{nullptr};
  biased_mutex mutex_;
};

} // namespace weft::detail
