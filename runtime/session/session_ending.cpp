// The ways in which a session ends: a reset, a close, or a merge into another endpoint.

#include <cstdint>
#include <optional>
#include <utility>

#include "runtime/session/session_state.hpp"

namespace weft::detail {

std::uint64_t session_state::abort_session(std::uint64_t key, const error& cause,
                                           const error& gate) {
  backlog_.shut(gate);
  delivery_.drop_notifications();
  direct_gets_.end_session();
  delivery_.catch_up();
  responder_.calls().end_session();
  delivery_.memory().budget().stop_waiting();
  if (const auto slot = std::exchange(record_.slot, std::nullopt)) {
    endpoint_->domain().connections().close(*slot);
  }
  // Before the session goes, so that a receive which it gives back meets none of these messages.
  endpoint_->domain().receives().retract(*endpoint_, key, 0, no_message);
  reporter_.note_session_end(*session_, cause);
  const auto unconfirmed = session_->out().unconfirmed();
  session_->out().abort(cause);
  const auto queued = backlog_.abort(cause, gate);
  delivery_.catch_up();
  return unconfirmed + queued;
}

void session_state::reset(const error& cause) {
  delivery_.catch_up();
  // The key changes first, so that a receive which a completion posts is one of the next session's.
  const auto ended_key = endpoint_->session_key();
  const auto target = endpoint_->mark_reset(cause);
  if (!target) {
    return end(cause);
  }
  const auto refusal = because(errc::session_reset, cause);
  const auto unconfirmed =
      abort_session(ended_key, cause, target->options.continue_after_reset ? error{} : refusal);
  begin_session();
  delivery_.begin_session();
  measure();
  endpoint_->domain().receives().end_source(*endpoint_, ended_key, refusal);
  delivery_.emit({.kind = event_kind::reset, .cause = cause, .unconfirmed = unconfirmed});
}

void session_state::end(const error& cause) {
  if (ended()) {
    return;
  }
  endpoint_->mark_closed(cause);
  const auto key = endpoint_->session_key();
  const auto refusal = cause.code() == errc::closed ? cause : because(errc::closed, cause);
  const auto unconfirmed = abort_session(key, cause, refusal);
  release_resources();
  endpoint_->domain().receives().end_source(*endpoint_, key, refusal);
  if (approved) {
    delivery_.emit({.kind = event_kind::closed, .cause = cause, .unconfirmed = unconfirmed});
  }
  endpoint_->drop_own_event_handler();
  endpoint_->tell_of_close(cause);
  const bool lost_nothing = cause.code() == errc::peer_restarted && unconfirmed == 0;
  endpoint_->node().endpoints.remove(endpoint_->serial(), is_orderly(cause) || lost_nothing);
}

bool session_state::merge_into(endpoint_state& survivor) {
  delivery_.catch_up();
  const auto merge = [&] {
    return endpoint_->merge_into(survivor, [this] { return backlog_.hand_over(); });
  };
  if (!endpoint_->domain().receives().merge_sources(*endpoint_, survivor, merge)) {
    return false;
  }
  if (endpoint_->paused) {
    survivor.paused = true;
    survivor.actor().send(delivery_changed{});
  }
  if (const auto request = survivor.closing()) {
    survivor.actor().send(close_requested{*request});
  }
  survivor.actor().send(work_submitted{});
  survivor.actor().send(dial_allowed{});
  survivor.actor().send(timeouts_changed{});
  release_resources();
  endpoint_->node().endpoints.remove(endpoint_->serial(), true);
  return true;
}

void session_state::release_resources() {
  endpoint_->actor().close();
  session_.reset();
  delivery_.let_go_of_shard();
  measure();
  nics = {};
  place_in_line.reset();
  endpoint_->wake_pairing_waiters();
}

} // namespace weft::detail
