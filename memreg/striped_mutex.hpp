#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>

namespace weft::detail {

/// A readers' and writer's mutex for what every shard reads and few change. Unlike with
/// std::shared_mutex, readers write to no common cache line: threads take the stripes in turn, and
/// a writer takes all of them.
class striped_mutex {
public:
  void lock() {
    for (auto& each : stripes_) {
      each.mutex.lock();
    }
  }

  [[nodiscard]] bool try_lock() {
    auto* next = stripes_.begin();
    while (next != stripes_.end() && next->mutex.try_lock()) {
      ++next;
    }
    if (next == stripes_.end()) {
      return true;
    }
    while (next != stripes_.begin()) {
      (--next)->mutex.unlock();
    }
    return false;
  }

  void unlock() {
    for (auto& each : stripes_) {
      each.mutex.unlock();
    }
  }

  void lock_shared() { stripes_[own_stripe()].mutex.lock(); }
  void unlock_shared() { stripes_[own_stripe()].mutex.unlock(); }

private:
  static constexpr std::size_t stripe_count = 16;

  struct stripe {
    std::mutex mutex;
    std::array<std::byte, 128 - sizeof(std::mutex)> padding{};
  };

  [[nodiscard]] static std::size_t own_stripe() noexcept {
    static constinit auto threads_seen = std::atomic<std::size_t>{0};
    static thread_local const auto own = threads_seen++ % stripe_count;
    return own;
  }

  std::array<stripe, stripe_count> stripes_;
};

} // namespace weft::detail
