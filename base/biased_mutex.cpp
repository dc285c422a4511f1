#include "base/biased_mutex.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/futex.hpp"

namespace weft::detail {

namespace {

constexpr std::uint32_t word_free = 0;
constexpr std::uint32_t word_held = 1;
constexpr std::uint32_t word_awaited = 2;

// A favourite does not say when it leaves, so whoever waits for that looks at this interval.
constexpr auto favourite_poll_interval = std::chrono::microseconds{20};

constinit std::atomic<bool> has_membarrier{false};

void fence_all_threads() noexcept {
  if (::syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
    // A seccomp filter has been added since. No processor keeps a store to itself for this long.
    has_membarrier = false;
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
}

} // namespace

void biased_mutex::allow_favourites() noexcept {
  has_membarrier = ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool biased_mutex::try_lock_word() noexcept {
  auto expected = word_free;
  return word_.compare_exchange_strong(expected, word_held, std::memory_order_acquire);
}

void biased_mutex::unlock_word() noexcept {
  auto* word = &word_;
  if (word->exchange(word_free, std::memory_order_release) == word_awaited) {
    futex_wake(word);
  }
}

bool biased_mutex::displace_favourite() noexcept {
  if (auto* chosen = favoured_.load(std::memory_order_relaxed);
      chosen != &nobody && chosen->thread.load(std::memory_order_relaxed) != this_thread()) {
    favoured_ = &nobody;
    fence_all_threads();
    displaced_ = chosen;
  }
  if (displaced_ != nullptr && displaced_->inside.load(std::memory_order_acquire)) {
    return false;
  }
  displaced_ = nullptr;
  return true;
}

void biased_mutex::count_turn() noexcept {
  held_as_ = nullptr;
  const bool again = std::exchange(last_thread_, this_thread()) == this_thread();
  turns_in_a_row_ = again ? turns_in_a_row_ + 1 : 1;
  if (turns_in_a_row_ != turns_to_be_favoured || !has_membarrier) {
    return;
  }
  for (auto& each : favourites_) {
    if (each.thread == nullptr || each.thread == this_thread()) {
      each.thread = this_thread();
      favoured_.store(&each, std::memory_order_release);
      return;
    }
  }
}

void biased_mutex::lock_slowly() noexcept {
  if (!try_lock_word()) {
    while (word_.exchange(word_awaited, std::memory_order_acquire) != word_free) {
      futex_wait(word_, word_awaited);
    }
  }
  while (!displace_favourite()) {
    std::this_thread::sleep_for(favourite_poll_interval);
  }
  count_turn();
}

bool biased_mutex::try_lock_slowly() noexcept {
  if (!try_lock_word()) {
    return false;
  }
  if (!displace_favourite()) {
    unlock_word();
    return false;
  }
  count_turn();
  return true;
}

bool biased_mutex::try_lock_for(duration patience) noexcept {
  if (!try_lock_word() && word_.exchange(word_awaited, std::memory_order_acquire) != word_free) {
    futex_wait_for(word_, word_awaited, patience);
    if (!try_lock_word()) {
      return false;
    }
  }
  if (!displace_favourite()) {
    unlock_word();
    std::this_thread::sleep_for(std::min<duration>(patience, favourite_poll_interval));
    return false;
  }
  count_turn();
  return true;
}

} // namespace weft::detail
