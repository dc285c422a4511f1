#pragma once

#include <cstdint>
#include <optional>

#include "transport/protocol/session.hpp"

namespace weft::detail {

struct close_request {
  time_point deadline = never;
  bool leaving = false; ///< The whole runtime is.
};

/// Decides when a session is over, and how. It does no I/O and reads no clock: it is handed events
/// and the time, and gives the next step for its owner to take.
///
/// In an orderly close each side refuses new work, sends what it has accepted and then `finish`,
/// and waits until both have settled.
class session_lifecycle {
public:
  struct facts {
    bool established;   ///< The session has had a link.
    bool queue_drained; ///< All that was accepted has entered the session.
    bool link_drained;  ///< All that was flushed would reach the peer without the link.
    time_point awaits_redial_since = never; ///< If it has no link, and only the peer can dial.
  };

  enum class action : std::uint8_t {
    wait,
    refuse_work, ///< The peer is closing.
    send_finish,
    close, ///< The endpoint ends.
    reset, ///< The session ends. A dialled endpoint goes on with a new one.
    abort, ///< The same, after telling the peer if that takes no waiting.
  };

  struct step {
    action what = action::wait;
    error cause{};
  };

  explicit session_lifecycle(duration link_timeout) noexcept : link_timeout_{link_timeout} {}

  void set_link_timeout(duration link_timeout) noexcept { link_timeout_ = link_timeout; }

  void handle_close(const close_request& request) noexcept;

  /// Call it after anything has changed, and again after each step that does not end the session.
  [[nodiscard]] step poll(const session& current, facts known, time_point now);

  [[nodiscard]] time_point next_deadline() const noexcept;
  [[nodiscard]] step handle_deadline(const session& current, time_point now) const;

  /// How to end a session that cannot go on.
  [[nodiscard]] step give_up(const session& current, const error& cause) const;

  /// A new session begins.
  void restart() noexcept;

  /// Whether to tell the peer that this side's runtime is shutting down.
  [[nodiscard]] bool is_leaving() const noexcept { return closing_ && closing_->leaving; }

private:
  [[nodiscard]] step conclude() const;

  duration link_timeout_;
  std::optional<close_request> closing_;
  error close_reason_; ///< Set once an orderly close has begun.
  time_point lingers_until_ = never;
  time_point writes_off_at_ = never; ///< A drain's wait for a client that seems to be dead.
};

} // namespace weft::detail
