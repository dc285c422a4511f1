#pragma once

#include <functional>
#include <utility>

#include "base/time.hpp"
#include "metrics/counters.hpp"

namespace weft::detail {

/// Notices when the host's code has kept a shard for too long.
///
/// Timing each callback would cost more than a small message does. So it looks only at the readings
/// of the clock that a turn makes anyway, and at one more if the host's code ran after the last.
/// Under load several callbacks lie between two readings, and the last of them is named.
class blocking_watch {
public:
  using reporter = std::function<void(host_code last, duration length)>;

  /// Notices nothing.
  blocking_watch() noexcept = default;

  /// `last_code` is set for each callback.
  blocking_watch(host_code& last_code, duration threshold, reporter report) noexcept
      : last_code_{&last_code}, threshold_{threshold}, report_{std::move(report)} {}

  void begin_turn(time_point now) noexcept {
    read_at_ = now;
    if (last_code_ != nullptr) {
      *last_code_ = {};
    }
  }

  void note_reading(time_point now) {
    if (read_at_ != never) {
      if (has_host_run() && now - read_at_ >= threshold_) [[unlikely]] {
        report_(*last_code_, now - read_at_);
      }
      begin_turn(now);
    }
  }

  template <class Clock>
  void end_turn(const Clock& read_clock) {
    if (has_host_run()) {
      note_reading(read_clock());
    }
    read_at_ = never; // What the host does between turns is its own affair.
  }

private:
  [[nodiscard]] bool has_host_run() const noexcept {
    return last_code_ != nullptr && last_code_->what != host_code::kind::none;
  }

  host_code* last_code_ = nullptr;
  time_point read_at_ = never;
  duration threshold_{};
  reporter report_;
};

} // namespace weft::detail
