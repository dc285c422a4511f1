#include "actors/endpoint/endpoint_actor.hpp"

#include "actors/endpoint/connector.hpp"
#include "runtime/session/link_driver.hpp"
#include "runtime/session/session_state.hpp"

#include <fmt/format.h>

#include <chrono>
#include <exception>
#include <memory>
#include <utility>

namespace weft::detail {

// A dying process closes its sockets one by one, so a link can end a moment before its presence.
constexpr auto first_presence_check = std::chrono::milliseconds{2};
constexpr auto longest_presence_check = std::chrono::milliseconds{250};

class endpoint_actor final : public behaviour<endpoint_interface>, connector::client {
public:
  endpoint_actor(actor_ref<endpoint_interface> self, std::shared_ptr<endpoint_state> endpoint)
      : self_{std::move(self)}, endpoint_{std::move(endpoint)} {
    if (state_->ended()) {
      self_->quit();
      return;
    }
    if (const auto why = state_->record().distrust) {
      reset(why);
    } else if (state_->record().linked) {
      state_->note_link_lost({errc::actor_failed, "the endpoint's actor was restarted"}, true);
    }
    if (!state_->ended()) {
      take_over();
    }
  }

  // From the host.

  void handle(work_submitted& /*doorbell*/) override {
    state_->take_submissions();
    serve();
  }

  void handle(operation_cancelled& cancelled) override {
    state_->take_submissions();
    state_->backlog().note_cancelled(cancelled.queued_at);
    state_->protocol().out().note_cancelled(cancelled.deferred_as);
    state_->expect_deadline(now()); // One look for all that are cancelled in this turn.
  }

  void handle(message_matched& matched) override {
    if (matched.session != endpoint_->session_key()) {
      return;
    }
    state_->in_session([&] {
      auto& deferred = state_->protocol().in().deferred();
      matched.target ? deferred.fetch(matched.message, std::move(*matched.target))
                     : deferred.resolve(matched.message, matched.outcome);
    });
    serve();
  }

  void handle(receive_cancelled& cancelled) override {
    if (cancelled.session == endpoint_->session_key()) {
      state_->in_session([&] { state_->protocol().in().deferred().take_back(cancelled.message); });
    }
    state_->take_back();
  }

  void handle(delivery_changed& /*doorbell*/) override {
    state_->update_delivery();
    serve();
  }

  void handle(close_requested& close) override {
    note_close(close.request);
    connector_.seek_link();
    state_->take_submissions();
    serve();
  }

  void handle(link_drop_requested& /*doorbell*/) override {
    driver_.drop({errc::link_lost, "the host dropped the link"});
  }

  // About links.

  void handle(dial_allowed& /*doorbell*/) override { connector_.seek_link(); }
  void handle(connection_offered& offer) override {
    connector_.handle(std::move(*offer.connection));
  }
  void handle(address_resolved& resolved) override { connector_.handle(resolved); }
  void handle(link_opened& opened) override { connector_.handle(opened); }

  void handle(link_revoked& revoked) override {
    if (driver_.came_from(revoked.attempt)) {
      driver_.drop({errc::actor_failed, "the link's NIC actor exited"});
    }
    connector_.handle(revoked);
  }

  void handle(link_failed& lost) override {
    review(); // The last thing that came over the link may have ended the session.
    if (driver_.came_from(lost.attempt) && driver_.reap()) {
      state_->note_link_lost(lost.why, lost.worked());
      connector_.handle(lost);
      await_link();
      serve();
    }
  }

  void handle(timeouts_changed& /*doorbell*/) override {
    lifecycle_.set_link_timeout(endpoint_->timeouts.get().link);
    driver_.apply_timeouts();
    if (!state_->record().linked) {
      await_link();
    }
  }

  void handle(session_changed& /*doorbell*/) override { review(); }

  void handle(port_gained& /*doorbell*/) override {
    if (uses_every_port()) {
      return;
    }
    if (endpoint_->target()) {
      connector_.try_for_better();
    } else {
      state_->protocol().announce_new_port();
      driver_.flush();
    }
  }

private:
  using action = session_lifecycle::action;

  /// Whether the link is of verbs, and no port of this side's could add a rail to it.
  [[nodiscard]] bool uses_every_port() const {
    return endpoint_->status() == endpoint_status::connected && rails_ != 0 &&
           rails_ >= endpoint_->domain().ports().rails();
  }

  /// Lends this life's parts to the session for as long as they exist.
  class loan {
  public:
    loan(session_state& state, const session_state::actor_parts& parts) : state_{&state} {
      parts.actor->on_exception([&state](const error& why) { state.distrust(why); });
      state.lend_to(parts);
    }

    loan(const loan&) = delete;
    loan& operator=(const loan&) = delete;
    ~loan() { state_->lend_to({}); }

  private:
    session_state* state_;
  };

  [[nodiscard]] time_point now() const noexcept { return self_->loop().now(); }

  /// Picks up what an earlier life had been told and had not finished.
  void take_over() {
    self_->send(work_submitted{});
    self_->send(delivery_changed{});
    if (const auto request = endpoint_->closing()) {
      note_close(*request); // Or the peer's answer to this close would pass for a close of its own.
    }
    state_->expect_deadline(now());
    state_->take_back();
    state_->measure();
    await_link();
  }

  void on_link(negotiated_link agreed) override {
    if (const auto lost = driver_.reap()) {
      state_->note_link_lost(lost->why, lost->worked());
    }
    const auto facts = agreed.facts;
    rails_ = facts.rails;
    try {
      driver_.start(std::move(agreed));
    } catch (const std::exception&) { // The session is as it was, but for its old link.
      return fail_to_start(facts.kind, current_exception_error(errc::link_lost));
    }
    session_deadline_.cancel();
    presence_check_.cancel();
    state_->note_link(facts);
    serve();
  }

  void fail_to_start(transport kind, const error& why) {
    if (state_->record().linked) {
      state_->note_link_lost(why, true);
    }
    state_->reporter().note_failed_dial(why);
    connector_.handle(link_failed{why, kind});
    await_link();
  }

  void on_session_joined(endpoint_state& survivor) override {
    // One that is closing is skipped, as it would be a moment later.
    state_->merge_into(survivor) ? self_->quit() : connector_.seek_link();
  }

  void on_session_lost(const handshake_failure& failure) override {
    failure.next == handshake_failure::action::close ? close(failure.why) : give_up(failure.why);
  }

  void on_still_unlinked() override { self_->send(work_submitted{}); } // Some may not wait.

  void await_link() {
    const auto& record = state_->record();
    session_deadline_.set(after(record.outage_began_at, endpoint_->timeouts.get().session));
    presence_check_.set(record.established && record.peer_is_local ? now() : never);
    connector_.seek_link();
  }

  void check_presence() {
    const auto& in = state_->protocol().in();
    const bool is_gone = state_->is_peer_gone();
    // What the peer sent before it died is worth delivering, for as long as the host takes it.
    if (is_gone &&
        (in.idle() || std::exchange(delivered_at_check_, in.delivered()) == in.delivered())) {
      return give_up({errc::peer_restarted, "the peer's process is gone"});
    }
    const auto waited = is_gone ? duration::max() : now() - state_->record().unlinked_at;
    presence_check_.set(now() +
                        std::clamp<duration>(waited, first_presence_check, longest_presence_check));
  }

  void on_session_timeout() {
    if (const auto until = connector_.spared_until(); until > now()) {
      return session_deadline_.set(until);
    }
    const auto limit = std::chrono::duration<double>{endpoint_->timeouts.get().session};
    const auto last = endpoint_->info().last_error;
    give_up({errc::timed_out, fmt::format("no link to the peer for {:g} s{}", limit.count(),
                                          last ? ": " + last.message() : "")});
  }

  void serve() {
    state_->serve_queue();
    driver_.flush();
    review();
  }

  void expire_operations() {
    state_->take_submissions();
    const auto gap = state_->expire_operations();
    gap ? give_up(gap) : serve();
  }

  // The session's life cycle.

  void note_close(const close_request& request) {
    lifecycle_.handle_close(request);
    lifecycle_deadline_.set(lifecycle_.next_deadline());
    driver_.watch_closely();
    if (lifecycle_.is_leaving()) {
      state_->protocol().announce_drain();
    }
  }

  /// Takes an orderly close as far as it can go now. A distrusted session is left to the next life.
  void review() {
    const auto& record = state_->record();
    if (state_->protocol().peer_leaving() && !state_->protocol().peer_aborted()) {
      state_->note_peer_draining();
    }
    for (auto goes_on = true; goes_on && !record.distrust;) {
      const bool awaits_redial = !record.linked && !endpoint_->target();
      const auto facts =
          session_lifecycle::facts{record.established, state_->is_drained(), driver_.drained(),
                                   awaits_redial ? record.unlinked_at : never};
      const auto next = lifecycle_.poll(state_->protocol(), facts, now());
      goes_on = next.what == action::refuse_work || next.what == action::send_finish;
      take(next);
    }
  }

  void give_up(const error& cause) { take(lifecycle_.give_up(state_->protocol(), cause)); }

  void take(const session_lifecycle::step& next) {
    switch (next.what) {
      case action::wait: return lifecycle_deadline_.set(lifecycle_.next_deadline());
      case action::refuse_work: return refuse_work(next.cause);
      case action::send_finish:
        if (endpoint_->queue().seal()) {
          state_->protocol().out().finish(lifecycle_.is_leaving());
        }
        return driver_.flush();
      case action::close: return close(next.cause);
      case action::abort:
        state_->protocol().announce_abort(lifecycle_.is_leaving());
        driver_.flush();
        return reset(next.cause);
      case action::reset: return reset(next.cause);
    }
  }

  void refuse_work(const error& cause) {
    const auto target = endpoint_->target();
    const bool carries_on =
        cause.code() == errc::peer_shutdown && target && target->options.continue_after_reset;
    endpoint_->queue().shut(carries_on ? error{errc::would_block} : cause);
    state_->take_submissions();
    state_->serve_queue();
  }

  void close(const error& cause) {
    stop_links();
    state_->end(cause);
    self_->quit();
  }

  void reset(const error& cause) {
    stop_links();
    state_->reset(cause);
    if (state_->ended()) {
      return self_->quit();
    }
    lifecycle_.restart();
    lifecycle_deadline_.set(lifecycle_.next_deadline());
    await_link();
  }

  void stop_links() {
    connector_.abandon(state_->record().established && state_->protocol().progress() != 0);
    driver_.end_session();
  }

  actor_ref<endpoint_interface> self_;
  std::shared_ptr<endpoint_state> endpoint_;
  session_state* state_ = &endpoint_->owned();
  link_driver driver_{*state_, *self_};
  connector connector_{*state_, self_, *this};
  session_lifecycle lifecycle_{endpoint_->timeouts.get().link};
  message_number delivered_at_check_ = no_message;
  std::size_t rails_ = 0; ///< Of the last link; 0 if it was not of verbs.
  timer presence_check_ = self_->make_timer([this] { check_presence(); });
  timer operation_deadline_ = self_->make_timer([this] { expire_operations(); });
  timer session_deadline_ = self_->make_timer([this] { on_session_timeout(); });
  timer lifecycle_deadline_ =
      self_->make_timer([this] { take(lifecycle_.handle_deadline(state_->protocol(), now())); });
  loan loan_{*state_, {self_.get(), &driver_, &operation_deadline_}};
  mailbox_reader<endpoint_mailbox> reader_{endpoint_->actor(), self_};
};

behaviour_factory<endpoint_interface> endpoint_behaviour(std::shared_ptr<endpoint_state> endpoint) {
  return [endpoint = std::move(endpoint)](actor_ref<endpoint_interface> self) {
    return std::make_unique<endpoint_actor>(std::move(self), endpoint);
  };
}

} // namespace weft::detail
