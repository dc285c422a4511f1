#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/assert.hpp"
#include "base/thread.hpp"
#include "base/time.hpp"

namespace weft::detail {

/// A mutex that costs no locked instruction while one thread keeps taking it.
///
/// A locked instruction waits for the stores before it, and those to a peer's ring can take longer
/// than a whole message. So a thread that has taken the mutex many times in a row becomes its
/// favourite, and from then on only sets a flag of its own. Any other thread first ends the favour,
/// with a membarrier(2) that takes a few microseconds. Where the kernel refuses that call, no
/// thread is favoured. It is not recursive.
class biased_mutex {
public:
  /// So many turns in a row pay for one membarrier.
  static constexpr std::uint32_t turns_to_be_favoured = 512;

  /// Registers the process for membarrier(2). The first call can take milliseconds.
  static void allow_favourites() noexcept;

  biased_mutex() noexcept = default;
  biased_mutex(const biased_mutex&) = delete;
  biased_mutex& operator=(const biased_mutex&) = delete;
  ~biased_mutex() = default;

  void lock() noexcept {
    if (!enter_as_favourite()) [[unlikely]] {
      lock_slowly();
    }
  }

  [[nodiscard]] bool try_lock() noexcept { return enter_as_favourite() || try_lock_slowly(); }

  /// For a holder that may sleep, since others can then sleep too until it unlocks. It may give up
  /// early, and does so when another thread has had the mutex meanwhile.
  [[nodiscard]] bool try_lock_for(duration patience) noexcept;

  void unlock() noexcept {
    if (held_as_ != nullptr) [[likely]] {
      held_as_->inside.store(false, std::memory_order_release); // Pairs with displace_favourite().
    } else {
      unlock_word();
    }
  }

private:
  /// Each thread has its own, for good: one that has lost the favour may still write to it.
  struct favourite {
    std::atomic<const void*> thread;
    std::atomic<bool> inside;
  };

  [[nodiscard]] bool enter_as_favourite() noexcept {
    auto* chosen = favoured_.load(std::memory_order_acquire); // Pairs with count_turn().
    if (chosen->thread.load(std::memory_order_relaxed) != this_thread()) {
      return false;
    }
    // Acquire, for a new thread that has the address of one that has ended.
    [[maybe_unused]] const bool was_inside = chosen->inside.load(std::memory_order_acquire);
    WEFT_ASSERT(!was_inside);
    chosen->inside.store(true, std::memory_order_relaxed);
    // The membarrier makes this a real fence: either the other thread sees the flag, or this one
    // sees that the favour has ended.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (favoured_.load(std::memory_order_acquire) != chosen) [[unlikely]] {
      chosen->inside.store(false, std::memory_order_release);
      return false;
    }
    held_as_ = chosen;
    return true;
  }

  void lock_slowly() noexcept;
  [[nodiscard]] bool try_lock_slowly() noexcept;
  [[nodiscard]] bool try_lock_word() noexcept;
  void unlock_word() noexcept;

  // These take word_ as held.

  /// Ends another thread's favour. False while that thread is still inside.
  [[nodiscard]] bool displace_favourite() noexcept;
  void count_turn() noexcept;

  static inline constinit favourite nobody{};

  std::atomic<favourite*> favoured_{&nobody};
  favourite* held_as_ = nullptr;       ///< The holder's. Null if it holds word_.
  std::atomic<std::uint32_t> word_{0}; ///< A plain futex mutex, for all but the favourite.
  std::uint32_t turns_in_a_row_ = 0;
  const void* last_thread_ = nullptr;
  favourite* displaced_ = nullptr; ///< It has not been seen outside since.
  std::array<favourite, 8> favourites_{};
};

} // namespace weft::detail
