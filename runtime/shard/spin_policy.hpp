#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/time.hpp"

namespace weft::detail {

/// Decides whether an idle shard goes on spinning.
///
/// Spinning is quickest on a core of its own. On a shared one it keeps out the very thread or
/// process that would answer. So a shard that has been idle for a moment offers its core, and if
/// anyone takes it, sleeps in place of spinning for a while: longer each time that happens in a
/// row.
class spin_policy {
public:
  enum class step : std::uint8_t { spin, offer_core, sleep };

  /// Long enough that a quick reply never waits for a system call.
  static constexpr auto first_offer = duration{std::chrono::microseconds{25}};
  static constexpr auto shortest_rest = duration{std::chrono::milliseconds{1}};
  static constexpr auto longest_rest = duration{std::chrono::milliseconds{128}};

  explicit spin_policy(duration limit) noexcept : limit_{limit} {}

  [[nodiscard]] duration limit() const noexcept { return limit_; }

  [[nodiscard]] time_point resting_until() const noexcept { return resting_until_; }

  /// When the shard will have been without work for the whole limit.
  [[nodiscard]] time_point idle_at() const noexcept { return busy_at_ + limit_; }

  void note_work(time_point now) noexcept {
    busy_at_ = now;
    next_offer_ = first_offer;
  }

  [[nodiscard]] step next(time_point now) const noexcept {
    const auto idle = now - busy_at_;
    if (idle >= limit_ || now < resting_until_) {
      return step::sleep;
    }
    return idle >= next_offer_ ? step::offer_core : step::spin;
  }

  void note_offer(time_point now, bool taken) noexcept {
    next_offer_ = 2 * (now - busy_at_);
    rest_ = taken ? std::clamp(2 * rest_, shortest_rest, longest_rest) : duration{};
    resting_until_ = now + rest_;
  }

  /// For when another thread takes over: who wants the core differs from thread to thread.
  void resume_resting_of(const spin_policy& earlier) noexcept {
    rest_ = earlier.rest_;
    resting_until_ = earlier.resting_until_;
  }

private:
  duration limit_;
  duration next_offer_ = first_offer; ///< From busy_at_.
  duration rest_{};
  time_point busy_at_;
  time_point resting_until_;
};

} // namespace weft::detail
