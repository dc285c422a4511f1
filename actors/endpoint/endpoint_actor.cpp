#include "actors/endpoint/endpoint_actor.hpp"

#include <fmt/core.h>

#include "actors/endpoint/connector.hpp"
#include "actors/endpoint/endpoint_state.hpp"

namespace weft::detail {
namespace {

/// Drives one endpoint's session over the links that NIC actors lend it, and decides when the
/// session is over. It owns the link, the handshake and the timers: all that can be had again.
class endpoint_actor final : public behaviour<endpoint_interface>, connector::client {
public:
  endpoint_actor(actor_ref<endpoint_interface> self, std::shared_ptr<endpoint_state> state)
      : self_{std::move(self)}, state_{std::move(state)}, lease_{*this} {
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
      // Whatever was announced to an earlier life, or to none, is still there to be found.
      self_->send(connection_offered{});
      self_->send(work_submitted{});
      self_->send(operation_cancelled{});
      self_->send(delivery_changed{});
      self_->send(close_requested{});
      closing_ = state_->closing(); // Or the peer's answer to a close would pass for its own close.
      state_->take_back();
      state_->measure();
      await_link();
    }
  }

  void handle(work_submitted& /*unused*/) override {
    state_->take_submissions();
    serve();
  }

  void handle(operation_cancelled& /*unused*/) override { expire_operations(); }

  void handle(delivery_changed& /*unused*/) override {
    state_->update_delivery();
    serve();
  }

  void handle(close_requested& /*unused*/) override {
    if (const auto request = state_->closing()) {
      closing_ = request;
      close_deadline_.set(std::min(close_deadline_.at(), request->deadline));
      driver_.watch_closely();
    }
    connector_.seek_link();
    state_->take_submissions();
    serve();
  }

  void handle(turn_came& /*unused*/) override { connector_.seek_link(); }

  void handle(connection_offered& /*unused*/) override {
    for (auto& incoming : state_->take_connections()) {
      if (!state_->ended()) {
        connector_.handle(std::move(incoming));
      }
    }
  }

  void handle(address_resolved& message) override { connector_.handle(message); }
  void handle(link_opened& message) override { connector_.handle(message); }

  void handle(link_revoked& message) override {
    if (driver_.came_from(message.attempt)) {
      driver_.drop({errc::actor_failed, "the link's NIC actor exited"});
    }
    connector_.handle(message);
  }

  void handle(link_drop_requested& /*unused*/) override {
    driver_.drop({errc::link_lost, "the host dropped the link"});
  }

  void handle(link_down& /*unused*/) override {
    review(); // The last thing that came over it may have ended the session.
    if (const auto lost = driver_.reap()) {
      state_->note_link_lost(lost->why, lost->worked());
      connector_.link_lost(*lost);
      await_link();
    }
  }

  void handle(session_changed& /*unused*/) override { review(); }

  void handle(port_gained& /*unused*/) override {
    if (state_->target()) {
      connector_.try_for_better();
    } else {
      state_->conversation().announce_new_port();
      driver_.flush();
    }
  }

private:
  /// Lends the state to this life for as long as its members exist.
  struct lease {
    explicit lease(endpoint_actor& actor) : state{actor.state_.get()} {
      actor.self_->on_exception([lent = state](const error& why) { lent->distrust_session(why); });
      state->lend_to(actor.self_, &actor.driver_, &actor.deadlines_);
    }
    lease(const lease&) = delete;
    lease& operator=(const lease&) = delete;
    ~lease() { state->lend_to(nullptr, nullptr, nullptr); }

    endpoint_state* state;
  };

  void on_agreement(agreement agreed) override {
    if (const auto lost = driver_.reap()) {
      state_->note_link_lost(lost->why, lost->worked());
    }
    const auto facts = link_facts{agreed.kind, agreed.epoch, agreed.rails,
                                  agreed.sealing != nullptr, agreed.rdma_failed};
    try {
      driver_.start(std::move(agreed));
    } catch (const std::exception&) { // It has left the session as it was, but for its old link.
      return fail_to_start(facts.kind, current_exception_error(errc::link_lost));
    }
    session_deadline_.cancel();
    state_->note_link(facts);
    serve();
  }

  void fail_to_start(transport kind, const error& why) {
    if (state_->record().linked) {
      state_->note_link_lost(why, true);
    }
    state_->note_failed_dial(why);
    connector_.link_lost({why, kind, false, false});
    await_link();
  }

  void on_setback(const setback& what) override {
    if (what.next == setback::action::merge) {
      // One that is closing is skipped, as it would be a moment later.
      state_->merge_into(what.heir) ? self_->quit() : connector_.seek_link();
    } else if (what.next == setback::action::close) {
      stop_links();
      state_->end(what.why);
      self_->quit();
    } else {
      abort(what.why);
    }
  }

  void await_link() {
    session_deadline_.set(state_->record().expires_at);
    connector_.seek_link();
  }

  void serve() {
    state_->serve_queue();
    driver_.flush();
    review();
  }

  void expire_operations() {
    state_->take_submissions();
    if (const auto gap = state_->expire_operations()) {
      abort(gap);
    } else {
      serve();
    }
  }

  /// Takes an orderly close as far as it can go now.
  void review() {
    if (state_->record().distrust) {
      return; // This life is over, and the next resets the session.
    }
    auto& talk = state_->conversation();
    if (talk.peer_aborted()) {
      return abort(talk.peer_leaving()
                       ? error{errc::peer_shutdown, "the peer left without finishing the session"}
                       : error{errc::session_reset, "the peer gave the session up"});
    }
    if (!closing_ && !talk.in().finished()) {
      return;
    }
    if (!farewell_) {
      begin_close();
    }
    if (!talk.out().finished() && state_->backlog().is_drained()) {
      if (!state_->record().established) {
        return conclude();
      }
      talk.out().finish(closing_ && closing_->leaving);
      driver_.flush();
    }
    if (talk.settled() && talk.peer_settled() && driver_.drained()) {
      conclude();
    } else if (talk.settled() && linger_.at() == never) {
      // Every result is known here. It stays only in case the peer has yet to learn its own,
      // for long enough that the peer can find its link silent and dial again.
      const auto silence = state_->node().options.link_timeout;
      linger_.set(after(after(self_->loop().now(), silence), silence));
    }
  }

  void begin_close() {
    if (closing_) {
      farewell_ = error{errc::closed};
      return;
    }
    const bool leaving = state_->conversation().peer_leaving();
    farewell_ = error{leaving ? errc::peer_shutdown : errc::peer_closed};
    const auto target = state_->target();
    const bool carries_on = leaving && target && target->options.continue_after_reset;
    state_->queue().shut(carries_on ? error{errc::would_block} : farewell_);
    state_->take_submissions();
    state_->serve_queue();
  }

  /// Ends a session that both sides have finished.
  void conclude() {
    const auto cause = farewell_;
    if (cause.code() == errc::peer_shutdown) {
      return reset(cause);
    }
    stop_links();
    state_->end(cause);
    self_->quit();
  }

  /// Ends a session without the peer, though it is told if that takes no waiting.
  void abort(const error& cause) {
    auto& talk = state_->conversation();
    if (talk.settled() && farewell_) {
      return conclude();
    }
    talk.announce_abort(closing_ && closing_->leaving);
    driver_.flush();
    reset(cause);
  }

  void reset(const error& cause) {
    stop_links();
    state_->reset(cause);
    if (state_->ended()) {
      self_->quit();
      return;
    }
    farewell_ = {};
    linger_.cancel();
    await_link();
  }

  void stop_links() {
    connector_.abandon(state_->record().established && state_->conversation().progress() != 0);
    driver_.end_session();
  }

  void on_session_timeout() {
    if (const auto until = connector_.spared_until(); until > self_->loop().now()) {
      return session_deadline_.set(until);
    }
    const auto limit = std::chrono::duration<double>{state_->node().options.session_timeout};
    const auto last = state_->info().last_error;
    abort({errc::timed_out, fmt::format("no link to the peer for {:g} s{}", limit.count(),
                                        last ? ": " + last.message() : "")});
  }

  actor_ref<endpoint_interface> self_;
  std::shared_ptr<endpoint_state> state_;
  link_driver driver_{*state_, self_};
  connector connector_{*state_, self_, *this};
  timer deadlines_ = self_->make_timer([this] { expire_operations(); });
  timer session_deadline_ = self_->make_timer([this] { on_session_timeout(); });
  timer linger_ = self_->make_timer([this] { conclude(); });
  timer close_deadline_ = self_->make_timer([this] {
    abort({errc::timed_out, "the peer did not finish closing in time"});
  });
  std::optional<close_request> closing_;
  error farewell_; ///< Set once an orderly close has begun: how it will have ended.
  lease lease_;
};

} // namespace

result<> start_endpoint(const std::shared_ptr<endpoint_state>& state) {
  auto& node = state->node();
  const auto& shard = node.shards[state->shard()];
  const auto enrol = [&] {
    auto spec = worker_spec<endpoint_interface>(
        fmt::format("endpoint-{}", state->serial()), *node.actors, shard.loop,
        [state](actor_ref<endpoint_interface> self) {
          return std::make_unique<endpoint_actor>(std::move(self), state);
        });
    spec.restart = restart_kind::transient;
    spec.orphaned = [state] {
      state->distrust_session({errc::actor_failed, "the session was lost with a failed actor"});
    };
    spec.given_up = [state](const error& why) { state->end(why); };
    node.tree.add(shard.endpoint_supervisor, std::move(spec));
  };
  return state->nics().begin(state->home()).and_then([&] {
    return node.endpoints.admit(state, enrol);
  });
}

} // namespace weft::detail
