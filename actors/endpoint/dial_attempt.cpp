#include "actors/endpoint/dial_attempt.hpp"

#include <algorithm>

#include "transport/address_race.hpp"

namespace weft::detail {
namespace {

// How long the other rails get once one is ready. A later dial picks up any that are left out.
constexpr int rail_wait_divisor = 8;

class dial_attempt final : public attempt {
public:
  dial_attempt(attempt_context context, dial_target target, dial_plan plan)
      : attempt{std::move(context)},
        target_{std::move(target)},
        plan_{std::move(plan)},
        handshake_{record(), endpoint().domain().connections(), terms()} {
    auto order = interleave_families(target_.known.numeric);
    if (const auto last = std::ranges::find(order, target_.known.last_used); last != order.end()) {
      std::rotate(order.begin(), last, std::next(last));
    }
    // An address that accepts a connection and then says nothing would win every race.
    std::rotate(order.begin(),
                order.begin() + static_cast<std::ptrdiff_t>(plan_.rotation % order.size()),
                order.end());
    begin_race(std::move(order));
  }

  [[nodiscard]] bool has_requested() const noexcept override { return handshake_.has_requested(); }
  [[nodiscard]] bool was_welcomed() const noexcept override { return handshake_.was_welcomed(); }

  void on_ready() override {
    if (stage_ == stage::dialling) {
      advance_race();
    } else if (stage_ == stage::connected) {
      if (!turn_.is_linked()) {
        send_hello();
      }
    } else {
      const bool unanswered = channel_->units_taken() == 0;
      attempt::on_ready();
      if (unanswered && !over() && channel_ && channel_->units_taken() != 0) {
        allow(timeouts().handshake); // It has had to wait for its turn there.
      }
    }
  }

  void on_deadline() override {
    if (stage_ == stage::probing) {
      handle_setup(
          lent_.setup->rails() != 0
              ? result<>{}
              : fail(errc::timed_out,
                     "a full-size packet did not cross it in time; check the route and the MTU"));
    } else if (stage_ == stage::dialling) {
      cannot_reach({errc::unreachable, "no answer"});
    } else {
      attempt::on_deadline();
    }
  }

  void say_goodbye() override {
    if (has_requested()) {
      channel_->refuse(handshake::reason::leaving);
    }
  }

private:
  using action = handshake_failure::action;

  enum class stage : std::uint8_t {
    dialling,
    connected, ///< With credentials, it waits here for its key exchange.
    talking,
    probing,
  };

  [[nodiscard]] session_record& record() const noexcept { return state().record(); }

  [[nodiscard]] dial_handshake::terms terms() const {
    return {.own = endpoint().domain().hello(),
            .address = to_string(target_.where),
            .channel = target_.options.channel,
            .peer_name = target_.options.peer_name,
            .candidates = plan_.candidates,
            .upgrade = plan_.upgrade,
            .owner = endpoint().weak_from_this(),
            .new_secret = [&node = endpoint().node()] { return node.environment->new_secret(); }};
  }

  void begin_race(std::vector<address> candidates) {
    stage_ = stage::dialling;
    race_.emplace(endpoint().node().environment->net(), std::move(candidates),
                  endpoint().loop().events(), context_.watcher);
  }

  void advance_race() {
    auto won = race_->advance(endpoint().loop().now());
    if (!won) {
      return is_peer_taken_for_gone()
                 ? give_up({{errc::peer_restarted,
                             "the peer is taken to be gone: its address refused a redial"},
                            action::reset})
                 : cannot_reach(won.error());
    }
    if (!*won) {
      return context_.watcher.wake_by(race_->next_dial_at());
    }
    const auto& last = target_.known.last_used;
    overtook_last_used_ = last && race_->is_in_the_running(*last);
    reached_ = (*won)->where;
    channel_.emplace(std::move((*won)->connection), role::dialler,
                     endpoint().domain().credentials().current());
    race_.reset();
    stage_ = stage::connected;
    if (record().established && !plan_.upgrade) {
      channel_->announce_resumption();
    }
    if (channel_->needs_key_exchange()) {
      context_.deadline.cancel();
      endpoint().shard().key_exchanges->enqueue(turn_, record().established);
    } else {
      send_hello();
    }
  }

  /// After a race that all have lost.
  [[nodiscard]] bool is_peer_taken_for_gone() const {
    const auto& last = target_.known.last_used;
    return target_.options.trust_refused_redial.value_or(
               endpoint().node().options.trust_refused_redial) &&
           record().established && !plan_.upgrade && last && race_->was_refused(*last);
  }

  void send_hello() {
    allow(timeouts().handshake);
    if (const auto sent = channel_->send(endpoint().domain().hello()); !sent) {
      return cannot_reach(sent.error());
    }
    stage_ = stage::talking;
    watch_channel();
  }

  void cannot_reach(const error& why) {
    if (met_another_ && !is_exhaustion(why)) {
      return give_up({error{errc::peer_restarted}, action::reset});
    }
    give_up({{errc::unreachable, "cannot reach " + to_string(target_.where) + ": " + why.message(),
              why.cause()}});
  }

  /// Whether the address may be another node's by now, since the name could not be looked up again.
  [[nodiscard]] bool is_address_stale() const noexcept {
    return !plan_.upgrade && record().established && target_.known.found_at < record().unlinked_at;
  }

  /// The greeting shows another process than the session's. That ends the session, unless its peer
  /// may still be where this dial did not look.
  void take(dial_handshake::wrong_process /*step*/) {
    if (is_address_stale()) {
      auto known = target_.known;
      std::erase(known.numeric, reached_);
      known.last_used = known.last_used == reached_ ? std::nullopt : known.last_used;
      endpoint().remember(std::move(known));
      give_up({{errc::unreachable, "another process answers at the peer's last known address"}});
    } else if (overtook_last_used_) {
      met_another_ = true;
      channel_watch_ = {};
      channel_.reset();
      allow(timeouts().handshake);
      begin_race({*target_.known.last_used});
      advance_race();
    } else {
      give_up({error{errc::peer_restarted}, action::reset});
    }
  }

  void handle(handshake::message& message) override {
    const auto next = handshake_.handle(message);
    if (std::holds_alternative<handshake::welcome>(message) && handshake_.was_welcomed()) {
      auto known = endpoint().target()->known;
      known.last_used = reached_;
      endpoint().remember(std::move(known));
    }
    take_step(next);
  }

  void take_step(const dial_handshake::step& next) {
    std::visit([this](const auto& step) { take(step); }, next);
  }

  void take(const dial_handshake::send_request& step) {
    note_encryption(handshake_.peer());
    if (step.is_new_session) {
      state().note_peer(handshake_.peer());
    }
    if (!send(step.request) && step.is_new_session && handshake_.undo_request()) {
      endpoint().node().metrics->count_rollback(rollback_step::connection);
    } else {
      state().place_in_line.reset();
    }
  }

  void take(const dial_handshake::open_link& step) {
    stage_ = stage::talking;
    allow(timeouts().handshake);
    request_link(step.kind, role::dialler);
  }

  void take(const dial_handshake::probe_link& step) {
    if (const auto joined = lent_.setup->join(step.description); !joined) {
      return propose_next(joined.error());
    }
    stage_ = stage::probing;
    // Well within the time that the acceptor gives, so that the next proposal still finds it.
    allow(std::min(timeouts().link, timeouts().handshake / 2));
    await_setup();
  }

  void take(const dial_handshake::join_session& step) { outcome_ = step; }
  void take(const handshake_failure& failure) { give_up(failure); }

  /// `why` the last candidate did not work.
  void propose_next(const error& why) { take_step(handshake_.handle_link_failure(why)); }

  void handle_opened(const result<>& opened) override {
    if (const auto prepared = opened.and_then([&] { return lent_.setup->prepare_proposal(); })) {
      send(handshake_.propose(lent_.setup->describe()));
    } else {
      propose_next(prepared.error());
    }
  }

  void handle_setup(const result<>& ready) override {
    const auto& setup = *lent_.setup;
    if (!ready) {
      return setup.peer_has_other_ports() ? take_step(handshake_.handle_wrong_port(ready.error()))
                                          : propose_next(ready.error());
    }
    if (kind_ == plan_.current && setup.rails() <= plan_.current_rails) {
      return propose_next({setup.lacks_a_rail() ? errc::timed_out : errc::unreachable,
                           "it has no more rails than the present link"});
    }
    agree(setup.choice(), true, handshake_.may_do_better() || setup.lacks_a_rail());
  }

  void handle_progress() override {
    if (lent_.setup->rails() == 0) {
      return;
    }
    const auto wait = timeouts().link / rail_wait_divisor;
    context_.deadline.set(std::min(context_.deadline.at(), after(endpoint().loop().now(), wait)));
  }

  dial_target target_;
  dial_plan plan_;
  dial_handshake handshake_;
  stage stage_ = stage::dialling;
  std::optional<address_race> race_;
  address reached_;
  bool overtook_last_used_ = false; ///< The race had not ruled that address out.
  bool met_another_ = false;        ///< This is the second race, for that address alone.
  key_exchange_pacer::ticket turn_{[this] { context_.watcher.on_ready(); }};
};

} // namespace

std::unique_ptr<attempt> make_dial_attempt(attempt_context context, const dial_target& target,
                                           dial_plan plan) {
  return std::make_unique<dial_attempt>(std::move(context), target, std::move(plan));
}

} // namespace weft::detail
