#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include <weft/pending.hpp>

#include "base/scattered.hpp"
#include "base/time.hpp"
#include "metrics/method_table.hpp"
#include "transport/protocol/frame.hpp"
#include "transport/protocol/transfer_plan.hpp"

namespace weft::detail {

class binding_side;

/// An operation's deadline and cancellation. Most operations have neither, and so none of this.
struct operation_limits {
  time_point deadline = never;
  bool reset_on_gap = false;
  std::atomic<bool> cancelled{false}; ///< Set by the thread that stops, before it tells the shard.
  /// Its place in its endpoint's backlog, once it has had one. The shard sets this and then reads
  /// `cancelled`, and the thread that stops does the reverse, so one of them sees the other.
  std::atomic<std::uint64_t> queued_at{0};
  std::atomic<message_number> deferred_as{no_message}; ///< The same for a place in deferred_out.
  std::optional<std::stop_callback<std::function<void()>>> on_stop;

  [[gnu::noinline]] ~operation_limits() = default;
};

/// The credit and the place in a completion queue that an operation has taken.
struct report_ticket {
  std::shared_ptr<binding_side> side{}; ///< Null if nothing is bound.
  std::uint64_t context = 0;
  std::size_t length = 0;
  std::uint32_t flags = 0; ///< For the entry of a receive.
  bool wants_entry = false;
};

/// What is kept of an accepted operation until it completes.
struct operation {
  any_callback done{};
  std::unique_ptr<operation_limits> limits{};
  std::optional<message_id> id{}; ///< Empty if it is only a wait, and the peer sees nothing of it.
  operation_kind kind = operation_kind::message;
  bool wakes_caller = false;      ///< `done` only ends a blocking call, and is not the host's code.
  bool ends_when_logged = false;  ///< Its completion means only that its buffer is free.
  bool is_transfer = false;       ///< `keep` is a transfer_run.
  bool owes_notification = false; ///< It is in its session, and has one to send if it succeeds.
  bool fails_fast = false;
  bool is_long_lived = false;
  report_ticket report{};
  call_timing timing{};               ///< Of a call.
  scattered<mutable_bytes> targets{}; ///< Of a get.
  std::shared_ptr<void> keep{};       ///< The slice that it uses.

  /// Null unless it is a transfer.
  [[nodiscard]] const transfer_run* run() const noexcept {
    return is_transfer ? static_cast<const transfer_run*>(keep.get()) : nullptr;
  }

  /// As the function of this name for a frame.
  [[nodiscard]] bool is_leading_put() const noexcept {
    return kind == operation_kind::put && !is_transfer;
  }

  /// Whether anyone is to hear of its end.
  [[nodiscard]] bool awaited() const noexcept { return done.index() != 0 || report.side; }

  /// Whether anything has to be kept at all.
  [[nodiscard]] bool tracked() const noexcept {
    return awaited() || limits || keep || fails_fast || is_request(kind);
  }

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

  /// As overdue(), but only for one that asked to end the session rather than leave a gap.
  [[nodiscard]] errc forbidden_gap(time_point now) const noexcept {
    return id && limits && limits->reset_on_gap ? overdue(now) : errc::none;
  }
};

/// Gives `why` to whichever kind of callback `done` is.
inline void fail_callback(any_callback& done, const error& why) {
  std::visit(
      [&]<class Callback>(Callback& held) {
        if constexpr (!std::is_same_v<Callback, std::monostate>) {
          held(tl::unexpected{why});
        }
      },
      done);
}

/// Where an operation's frame is.
struct logged_at {
  message_number number = 0;
  log_position position = 0;
};

} // namespace weft::detail
