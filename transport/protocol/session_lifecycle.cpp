#include "transport/protocol/session_lifecycle.hpp"

#include <algorithm>

namespace weft::detail {

void session_lifecycle::handle_close(const close_request& request) noexcept {
  closing_ = closing_.value_or(request);
  closing_->deadline = std::min(closing_->deadline, request.deadline);
}

session_lifecycle::step session_lifecycle::poll(const session& current, facts known,
                                                time_point now) {
  if (current.peer_aborted()) {
    return give_up(current,
                   current.peer_leaving()
                       ? error{errc::peer_shutdown, "the peer left without finishing the session"}
                       : error{errc::session_reset, "the peer gave the session up"});
  }
  if (!closing_ && !current.in().finished()) {
    return {};
  }
  if (!close_reason_ && !closing_) {
    close_reason_ = error{current.peer_leaving() ? errc::peer_shutdown : errc::peer_closed};
    return {action::refuse_work, close_reason_};
  }
  close_reason_ = close_reason_ ? close_reason_ : error{errc::closed};
  // A client that lives redials at once. If a longer outage hides one, it is told of a reset.
  const bool seems_dead = is_leaving() && known.queue_drained && current.is_quiet();
  writes_off_at_ = seems_dead ? after(known.awaits_redial_since, link_timeout_ / 2) : never;
  if (now >= writes_off_at_) {
    return conclude();
  }
  if (!current.out().finished() && known.queue_drained) {
    return known.established ? step{action::send_finish} : conclude();
  }
  if (current.settled() && current.peer_settled() && known.link_drained) {
    return conclude();
  }
  if (current.settled() && lingers_until_ == never) {
    // Every result is known here. The session stays only in case the peer has yet to learn its own,
    // for long enough that the peer can find its link silent and dial again.
    lingers_until_ = after(after(now, link_timeout_), link_timeout_);
  }
  return {};
}

time_point session_lifecycle::next_deadline() const noexcept {
  return std::min({lingers_until_, writes_off_at_, closing_ ? closing_->deadline : never});
}

session_lifecycle::step session_lifecycle::handle_deadline(const session& current,
                                                           time_point now) const {
  if (now >= std::min(lingers_until_, writes_off_at_)) {
    return conclude();
  }
  if (now >= next_deadline()) {
    return give_up(current, {errc::timed_out, "the peer did not finish closing in time"});
  }
  return {};
}

session_lifecycle::step session_lifecycle::give_up(const session& current,
                                                   const error& cause) const {
  return current.settled() && close_reason_ ? conclude() : step{action::abort, cause};
}

session_lifecycle::step session_lifecycle::conclude() const {
  // A runtime that leaves is usually replaced, so its diallers dial again.
  return {close_reason_.code() == errc::peer_shutdown ? action::reset : action::close,
          close_reason_};
}

void session_lifecycle::restart() noexcept {
  close_reason_ = {};
  lingers_until_ = writes_off_at_ = never;
}

} // namespace weft::detail
