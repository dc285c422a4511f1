#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace weft::detail {

/// How a time is written on the wire.
[[nodiscard]] constexpr std::uint64_t clock_reading(time_point time) noexcept {
  return static_cast<std::uint64_t>(time.time_since_epoch().count());
}

/// Turns the peer's deadlines into this side's times, without needing the clocks to agree.
///
/// A time-out alone cannot tell how long a call has lain in a socket while this process was
/// stopped. So the peer sends its clock's reading now and then. Each reading is older than the
/// moment at which it is read here, so the least difference seen is an upper bound on the true one,
/// and no deadline comes out too early. The bound is let rise with time, faster than clocks drift
/// apart.
///
/// A clock can also jump, as when a virtual machine is paused. The peer then finds a call refused
/// before its deadline, and has the estimate begun afresh. The arithmetic wraps, so any reading
/// will do.
class peer_clock {
public:
  static constexpr std::int64_t drift_divisor = 1000;

  void begin(std::uint64_t reading, time_point now) noexcept {
    offset_ = clock_reading(now) - reading;
    noted_at_ = now;
  }

  void note(std::uint64_t reading, time_point now) noexcept {
    if (time_left(reading, now) > duration{}) { // By the estimate, it was read in the future.
      begin(reading, now);
    }
  }

  /// Until the peer's clock reads `deadline`. It is negative afterwards.
  [[nodiscard]] duration time_left(std::uint64_t deadline, time_point now) const noexcept {
    const auto drift = static_cast<std::uint64_t>((now - noted_at_).count() / drift_divisor);
    return duration{static_cast<duration::rep>(deadline + offset_ + drift - clock_reading(now))};
  }

private:
  std::uint64_t offset_ = 0;
  time_point noted_at_{};
};

} // namespace weft::detail
