#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <utility>

#include "base/time.hpp"

namespace weft::detail {

/// Sizes a receiver's window to its path, as the kernel does for TCP: to a few times what arrives
/// in a round trip. A sender that the window holds back fills it, and so has it grow.
class window_tuner {
public:
  /// Below this round trip, the default window already carries 2 GB/s.
  static constexpr auto long_path = duration{std::chrono::microseconds{250}};

  /// The two sizes are powers of two.
  window_tuner(std::size_t min_bytes, std::size_t max_bytes, duration round_trip) noexcept
      : min_bytes_{min_bytes},
        max_bytes_{round_trip >= long_path ? std::max(min_bytes, max_bytes) : min_bytes},
        round_trip_{round_trip} {}

  [[nodiscard]] std::size_t window_bytes() const noexcept { return window_bytes_; }

  /// The most that the window can be on this path.
  [[nodiscard]] std::size_t max_bytes() const noexcept { return max_bytes_; }
  [[nodiscard]] bool can_grow() const noexcept { return max_bytes_ != min_bytes_; }

  void handle_input(std::size_t bytes, time_point now) noexcept {
    if (const auto elapsed = now - sample_began_; elapsed >= round_trip_) {
      const auto per_round_trip = static_cast<double>(sample_bytes_) *
                                  static_cast<double>(round_trip_.count()) /
                                  static_cast<double>(elapsed.count());
      take_sample(static_cast<std::size_t>(per_round_trip), now);
      sample_began_ = now;
      sample_bytes_ = 0;
    }
    sample_bytes_ += bytes;
  }

  void handle_idle() noexcept { window_bytes_ = recent_peak_ = min_bytes_; }

private:
  static constexpr std::size_t headroom = 3;
  static constexpr auto memory = duration{std::chrono::seconds{2}};

  /// The window grows at once, and shrinks to the most that was needed in the last period.
  void take_sample(std::size_t per_round_trip, time_point now) noexcept {
    const auto needed =
        std::clamp(std::bit_ceil(headroom * per_round_trip), min_bytes_, max_bytes_);
    recent_peak_ = std::max(recent_peak_, needed);
    window_bytes_ = std::max(window_bytes_, needed);
    if (now - period_began_ >= std::max(memory, 16 * round_trip_)) {
      window_bytes_ = std::exchange(recent_peak_, min_bytes_);
      period_began_ = now;
    }
  }

  std::size_t min_bytes_;
  std::size_t max_bytes_;
  duration round_trip_;
  std::size_t window_bytes_ = min_bytes_;
  std::size_t recent_peak_ = min_bytes_;
  std::size_t sample_bytes_ = 0;
  time_point sample_began_{};
  time_point period_began_{};
};

} // namespace weft::detail
