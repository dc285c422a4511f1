#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include <weft/endpoint.hpp>

#include "base/time.hpp"

namespace weft::detail {

/// An operation's deadline and cancellation. Most operations have neither, and so none of this.
struct operation_limits {
  time_point deadline = never;
  bool reset_on_gap = false;
  std::atomic<bool> cancelled{false}; ///< Set by the thread that stops, before it tells the shard.
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

/// What is kept of an accepted operation until it completes.
struct operation {
  completion done{};
  std::unique_ptr<operation_limits> limits{};
  std::optional<message_id> id{}; ///< Empty if it is not a message.

  /// Whether anything has to be kept at all.
  [[nodiscard]] bool tracked() const noexcept { return done || limits; }

  /// `cancelled`, `timed_out` or `none`.
  [[nodiscard]] errc overdue(time_point now) const noexcept {
    if (!limits) {
      return errc::none;
    }
    if (limits->cancelled) {
      return errc::cancelled;
    }
    return limits->deadline <= now ? errc::timed_out : errc::none;
  }

  /// When it is overdue; long ago if it is cancelled.
  [[nodiscard]] time_point deadline() const noexcept {
    if (!limits) {
      return never;
    }
    return limits->cancelled ? time_point{} : limits->deadline;
  }

  /// As overdue(), but only for a message that asked to end the session rather than leave a gap.
  [[nodiscard]] errc forbidden_gap(time_point now) const noexcept {
    return id && limits && limits->reset_on_gap ? overdue(now) : errc::none;
  }
};

} // namespace weft::detail
