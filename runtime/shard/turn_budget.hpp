#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace weft::detail {

/// Bounds the time that a turn spends on callbacks, so that no amount of them silences heartbeats.
///
/// Reading the clock costs as much as a small message. So it is read before a turn's 2nd, 4th, 8th
/// callback and so on, and then before every 64th.
class turn_budget {
public:
  static constexpr int max_steps_between_reads = 64;

  explicit turn_budget(duration limit) noexcept : limit_{limit} {}

  void renew(time_point now) noexcept {
    began_at_ = now;
    stride_ = 1;
    steps_until_read_ = 2;
    is_spent_ = false;
  }

  /// Allows nothing until renew().
  void spend_all() noexcept {
    steps_until_read_ = 1;
    is_spent_ = true;
  }

  /// Whether one more callback may run. `read_clock` gives the time.
  template <class Clock>
  [[nodiscard]] bool allows_step(const Clock& read_clock) noexcept {
    if (--steps_until_read_ > 0) [[likely]] {
      return true;
    }
    if (is_spent_ || read_clock() - began_at_ >= limit_) {
      spend_all();
      return false;
    }
    steps_until_read_ = stride_ = std::min(2 * stride_, max_steps_between_reads);
    return true;
  }

private:
  duration limit_;
  time_point began_at_;
  int stride_ = 1;
  int steps_until_read_ = 2;
  bool is_spent_ = false;
};

} // namespace weft::detail
