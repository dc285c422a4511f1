#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace weft::detail {

/// One thread adds and any thread reads.
class counter {
public:
  void add(std::uint64_t amount = 1) noexcept {
    // A single writer needs no locked add. Relaxed: the value publishes no other data.
    value_.store(value() + amount, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t value() const noexcept {
    return value_.load(std::memory_order_relaxed);
  }

private:
  std::atomic<std::uint64_t> value_{0};
};

/// A sum of levels. One thread changes it and any thread reads.
class gauge : private counter {
public:
  /// One of the levels has changed.
  void move(std::uint64_t from, std::uint64_t to) noexcept { add(to - from); }
  void set(std::uint64_t level) noexcept { move(value(), level); }
  using counter::value;
};

/// Of times. One thread observes and any thread reads.
struct histogram {
  static constexpr auto bounds_ns =
      std::to_array<std::int64_t>({300, 1'000, 3'000, 10'000, 30'000, 100'000, 300'000, 1'000'000,
                                   3'000'000, 10'000'000, 30'000'000, 100'000'000, 300'000'000,
                                   1'000'000'000, 3'000'000'000, 10'000'000'000, 30'000'000'000});

  /// `weight` is the number of observations that this one stands for.
  void observe(std::chrono::nanoseconds time, std::uint64_t weight = 1) noexcept {
    const auto taken = std::max<std::int64_t>(time.count(), 0);
    const auto bucket = std::ranges::lower_bound(bounds_ns, taken) - bounds_ns.begin();
    buckets[static_cast<std::size_t>(bucket)].add(weight);
    sum_ns.add(static_cast<std::uint64_t>(taken) * weight);
  }

  std::array<counter, bounds_ns.size() + 1> buckets; ///< Not cumulative. The last has no bound.
  counter sum_ns;
};

} // namespace weft::detail
