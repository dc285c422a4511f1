#pragma once

#include <array>
#include <cstddef>
#include <mutex>

#include <weft/options.hpp>

#include "base/time.hpp"

namespace weft::detail {

/// Tells whether a runtime is still working through a crowd of handshakes, in which case a session
/// that reaches its time-out is probably only waiting for its turn.
///
/// The sign is that sessions keep getting links late: eight within one handshake time-out, each
/// after half of the session time-out or more without one. Any thread.
class storm_detector {
public:
  explicit storm_detector(const runtime_options& options) noexcept
      : late_{options.session_timeout / 2}, period_{options.handshake_timeout} {}

  /// A session has a link, after `waited` without one.
  void note_link(time_point now, duration waited) {
    if (waited >= late_) {
      const auto lock = std::scoped_lock{mutex_};
      late_links_.at(count_++ % late_links_.size()) = now;
    }
  }

  /// Until when sessions are to be spared. It is in the past if there is no storm.
  [[nodiscard]] time_point spares_until() {
    const auto lock = std::scoped_lock{mutex_};
    return count_ < late_links_.size()
               ? time_point{}
               : after(late_links_.at(count_ % late_links_.size()), period_);
  }

private:
  duration late_;
  duration period_;
  std::mutex mutex_;
  std::array<time_point, 8> late_links_{}; ///< A ring.
  std::size_t count_ = 0;
};

} // namespace weft::detail
