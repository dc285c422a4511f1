// The ways in which a session ends: a reset, a close, or a merge into another endpoint.

#include "actors/endpoint/endpoint_state.hpp"

namespace weft::detail {

bool is_orderly(const error& cause) noexcept {
  return cause.code() == errc::closed || cause.code() == errc::peer_closed ||
         cause.code() == errc::peer_shutdown;
}

std::uint64_t endpoint_state::abort_session(const error& cause, const error& gate) {
  backlog_.shut(gate);
  served_.calls().end_session();
  delivery_.budget().stop_waiting();
  if (const auto place = std::exchange(record_.place, std::nullopt)) {
    home_->connections().close(*place);
  }
  counters_->session_resets.add(record_.established && !is_orderly(cause) ? 1 : 0);
  const auto unconfirmed = session_->out().unconfirmed();
  session_->out().abort(cause);
  const auto queued = backlog_.abort(cause, gate);
  sent_before_ += session_->out().sent();
  received_before_ += session_->in().delivered();
  return unconfirmed + queued;
}

void endpoint_state::reset(const error& cause) {
  auto lock = std::unique_lock{mutex_};
  if (!target_ || closing_) {
    info_.status = endpoint_status::closed; // Under this lock, so that nothing merges into it now.
    lock.unlock();
    end(cause);
    return;
  }
  const auto gate =
      target_->options.continue_after_reset ? error{} : because(errc::session_reset, cause);
  info_.status = endpoint_status::connecting;
  info_.last_error = cause;
  lock.unlock();

  // First, so that a receive which a completion below posts is one of the next session's.
  const auto ended_key = session_key_.exchange(node().session_keys_made++);
  const auto unconfirmed = abort_session(cause, gate);
  begin_session();
  delivery_.begin_session();
  measure();
  home_->receives().end_source(ended_key, because(errc::session_reset, cause));
  delivery_.emit({.kind = event_kind::reset, .cause = cause, .unconfirmed = unconfirmed});
}

void endpoint_state::end(const error& cause) {
  if (ended()) {
    return;
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    info_.status = endpoint_status::closed;
    info_.last_error = cause;
    offered_.clear();
  }
  const auto unconfirmed =
      abort_session(cause, cause.code() == errc::closed ? cause : because(errc::closed, cause));
  session_.reset();
  measure();
  nics_ = {};
  leave_line();
  wake_pairing_waiters();
  home_->receives().end_source(session_key_,
                               cause.code() == errc::closed ? cause : because(errc::closed, cause));
  if (approved_) {
    delivery_.emit({.kind = event_kind::closed, .cause = cause, .unconfirmed = unconfirmed});
  }
  node().endpoints.remove(*this, is_orderly(cause));
}

bool endpoint_state::merge_into(const std::shared_ptr<endpoint_state>& heir) {
  auto merged = false;
  {
    const auto locks = std::scoped_lock{mutex_, heir->mutex_};
    const auto backlog = [this] { return backlog_.hand_over(); };
    const auto publish = [&] {
      heir_handle_ = heir->handle();
      heir->target_ = target_;
      heir->merged_serials_.push_back(serial_);
      heir->merged_serials_.insert(heir->merged_serials_.end(), merged_serials_.begin(),
                                   merged_serials_.end());
      heir->info_.peer_address = info_.peer_address;
      heir->closing_ = closing_;
      heir->bound_.adopt(bound_);
      void* unset = nullptr;
      heir->context_.compare_exchange_strong(unset, context_);
      heir_.store(heir.get(), std::memory_order_release);
    };
    merged = heir->info_.status != endpoint_status::closed &&
             queue_.move_to(heir->queue_, backlog, publish);
  }
  if (!merged) {
    return false;
  }
  home_->receives().rename(session_key_, *heir);
  if (paused_) {
    heir->set_paused(true);
  }
  heir->announce(work_submitted{});
  heir->announce(close_requested{}); // It looks whether there is such a request, and a target.
  session_.reset();
  measure();
  nics_ = {};
  leave_line();
  wake_pairing_waiters();
  node().endpoints.remove(*this, true);
  return true;
}

} // namespace weft::detail
