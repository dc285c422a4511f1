#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace weft::detail {

/// Decides when to probe a link and when its silence has gone on too long.
///
/// A link is given up only after a probe has gone unanswered for three quarters of the time-out,
/// so a process that was itself stopped does not blame its peers when it wakes.
class liveness {
public:
  enum class verdict { rest, probe, give_up };

  liveness(duration link_timeout, duration idle_interval, time_point now) noexcept
      : timeout_{link_timeout}, idle_interval_{idle_interval}, heard_at_{now} {}

  void set_timeouts(duration link_timeout, duration idle_interval) noexcept {
    timeout_ = link_timeout;
    idle_interval_ = idle_interval;
  }

  void heard(time_point now) noexcept {
    heard_at_ = now;
    probed_at_ = never;
  }

  /// `busy` says that work is pending. A busy link is probed even while it is heard, since the
  /// peer of a one-way transfer hears nothing else.
  [[nodiscard]] verdict check(time_point now, bool busy) noexcept {
    if (now >= give_up_at()) {
      return verdict::give_up;
    }
    if (!busy && probed_at_ == never && now < idle_probe_at()) {
      return verdict::rest;
    }
    probed_at_ = std::min(probed_at_, now);
    return verdict::probe;
  }

  [[nodiscard]] time_point next_check(time_point now, bool busy) const noexcept {
    return busy || probed_at_ != never ? std::min(after(now, timeout_ / 4), give_up_at())
                                       : idle_probe_at();
  }

private:
  /// Rounded down, so that thousands of idle links wake their shard in batches.
  [[nodiscard]] time_point idle_probe_at() const noexcept {
    const auto due = after(heard_at_, idle_interval_);
    const auto step = std::max(idle_interval_ / 500, duration{1});
    return due == never ? never : due - due.time_since_epoch() % step;
  }

  [[nodiscard]] time_point give_up_at() const noexcept {
    return std::max(after(probed_at_, timeout_ / 4 * 3), after(heard_at_, timeout_));
  }

  duration timeout_;
  duration idle_interval_;
  time_point heard_at_;
  time_point probed_at_ = never; ///< Of the first probe since anything was heard.
};

} // namespace weft::detail
