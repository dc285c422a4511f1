#include "actors/endpoint/dial_attempt.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "actors/endpoint/endpoint_state.hpp"
#include "base/text.hpp"
#include "transport/address_race.hpp"

namespace weft::detail {
namespace {

using action = setback::action;

// How long the other rails get once one is ready. A later dial picks up any that are left out.
constexpr int rail_wait_divisor = 8;

class dial_attempt final : public attempt {
public:
  dial_attempt(attempt_context context, dial_target target, dial_plan plan)
      : attempt{std::move(context)}, target_{std::move(target)}, plan_{std::move(plan)} {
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

  [[nodiscard]] bool has_requested() const noexcept override { return stage_ >= stage::requested; }
  [[nodiscard]] bool was_welcomed() const noexcept override { return stage_ > stage::requested; }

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
        allow(state().node().options.handshake_timeout); // It has had to wait for its turn there.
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
  enum class stage : std::uint8_t {
    dialling,
    connected, ///< With credentials, it waits here for its key exchange.
    greeting,
    requested,
    opening,
    proposed,
    probing
  };

  [[nodiscard]] session_record& record() const noexcept { return state().record(); }
  [[nodiscard]] directory& table() const noexcept { return state().home().connections(); }

  /// What is final for a new session is only a pause for one that has had a link.
  [[nodiscard]] action close_if_new() const noexcept {
    return record().established ? action::retry : action::close;
  }

  void begin_race(std::vector<address> candidates) {
    stage_ = stage::dialling;
    race_.emplace(state().node().world->net(), std::move(candidates), state().loop().events(),
                  context_.watcher);
  }

  void advance_race() {
    auto won = race_->advance(state().loop().now());
    if (!won) {
      return cannot_reach(won.error());
    }
    if (!*won) {
      return context_.watcher.wake_by(race_->next_dial_at());
    }
    const auto& last = target_.known.last_used;
    overtook_last_used_ = last && race_->is_in_the_running(*last);
    reached_ = (*won)->where;
    channel_.emplace(std::move((*won)->connection), role::dialler,
                     state().home().proof().current());
    race_.reset();
    stage_ = stage::connected;
    if (record().established && !plan_.upgrade) {
      channel_->announce_resumption();
    }
    if (channel_->needs_key_exchange()) {
      context_.deadline.cancel();
      state().node().shards[state().shard()].key_exchanges->enqueue(turn_, record().established);
    } else {
      send_hello();
    }
  }

  void send_hello() {
    allow(state().node().options.handshake_timeout);
    if (const auto sent = channel_->send(state().home().hello()); !sent) {
      return cannot_reach(sent.error());
    }
    stage_ = stage::greeting;
    watch_channel();
  }

  void cannot_reach(const error& why) {
    if (met_another_ && !is_exhaustion(why)) {
      return give_up(error{errc::peer_restarted}, action::reset);
    }
    give_up({errc::unreachable, "cannot reach " + to_string(target_.where) + ": " + why.message(),
             why.cause()});
  }

  /// Whether the address may be another node's by now, since the name could not be looked up again.
  [[nodiscard]] bool is_address_stale() const noexcept {
    return !plan_.upgrade && record().established && target_.known.found_at < record().unlinked_at;
  }

  /// The greeting shows another process than the session's. That ends the session, unless its peer
  /// may still be where this dial did not look.
  void handle_another_process() {
    if (is_address_stale()) {
      auto known = target_.known;
      std::erase(known.numeric, reached_);
      known.last_used = known.last_used == reached_ ? std::nullopt : known.last_used;
      state().remember(std::move(known));
      give_up({errc::unreachable, "another process answers at the peer's last known address"});
    } else if (overtook_last_used_) {
      met_another_ = true;
      channel_watch_ = {};
      channel_.reset();
      allow(state().node().options.handshake_timeout);
      begin_race({*target_.known.last_used});
      advance_race();
    } else {
      give_up(error{errc::peer_restarted}, action::reset);
    }
  }

  void handle(handshake::message& message) override {
    const auto* hello = std::get_if<handshake::hello>(&message);
    const auto* welcome = std::get_if<handshake::welcome>(&message);
    const auto* refusal = std::get_if<handshake::refusal>(&message);
    const auto* answer = std::get_if<handshake::answer>(&message);
    if (hello != nullptr && stage_ == stage::greeting) {
      handle_hello(*hello);
    } else if (refusal != nullptr && stage_ == stage::greeting &&
               refusal->why == handshake::reason::unproven) {
      give_up(handshake::lack_of_credentials());
    } else if (welcome != nullptr && stage_ == stage::requested) {
      handle_welcome(*welcome);
    } else if (refusal != nullptr && stage_ == stage::requested) {
      handle_refusal(*refusal);
    } else if (answer != nullptr && stage_ == stage::proposed) {
      handle_answer(*answer);
    } else {
      give_up({errc::protocol_error, "the peer sent a handshake message out of turn"});
    }
  }

  void handle_hello(const handshake::hello& peer) {
    if (const auto match = check_compatible(state().home().hello(), peer); !match) {
      give_up(match.error(), close_if_new());
      return;
    }
    if (const auto& wanted = target_.options.peer_name; !wanted.empty() && wanted != peer.name) {
      give_up({errc::authentication_failed,
               fmt::format("authentication failed: the peer is '{}', not '{}'", escaped(peer.name),
                           escaped(wanted))});
      return;
    }
    note_wishes(peer);
    if (const auto place = record().place;
        place && (place->peer.incarnation != peer.incarnation || place->peer.name != peer.name)) {
      if (record().established) {
        return handle_another_process();
      }
      unbind({});
    }
    const bool fresh = !record().place;
    if (fresh) {
      auto found = table().bind(peer, target_.options.channel, state().shared_from_this());
      if (found.existing) {
        outcome_ = setback{{}, action::merge, std::move(found.existing)};
        return;
      }
      state().note_peer(peer, found.place);
    }
    request(fresh);
  }

  void request(bool fresh) {
    place_ = record().place.value_or(binding{});
    epoch_ = record().proposed_epoch = std::max(record().epoch, record().proposed_epoch) + 1;
    stage_ = stage::requested;
    const auto wish = handshake::request{
        place_.connection,       place_.local,       epoch_, record().established,
        target_.options.channel, record().own_secret};
    if (!send(wish) && fresh && table().rollback(place_)) {
      record().place.reset();
      state().node().metrics->count_rollback(rollback_step::connection);
    } else {
      state().leave_line();
    }
  }

  /// For a session that never had a link: nothing has been sent, so it can start over unnoticed.
  void unbind(std::optional<connection_id> peer_next) {
    if (const auto place = std::exchange(record().place, std::nullopt)) {
      table().close(*place, peer_next);
    }
    record().epoch = 0;
    record().peer_secret.reset();
    record().own_secret = state().node().world->new_secret();
  }

  void handle_refusal(const handshake::refusal& refusal) {
    switch (refusal.why) {
      case handshake::reason::unknown_session:
        if (record().established) {
          give_up({errc::session_reset, "the peer has ended the session"}, action::reset);
          return;
        }
        unbind(connection_id{refusal.hint});
        break;
      case handshake::reason::stale_epoch:
        record().proposed_epoch = std::max(record().proposed_epoch, refusal.hint);
        break;
      case handshake::reason::by_host:
        give_up({errc::refused, "the peer's host refused the connection"}, close_if_new());
        return;
      case handshake::reason::unproven:
        give_up({errc::authentication_failed,
                 "authentication failed: the peer has another secret for this session"});
        return;
      case handshake::reason::full:
        give_up({errc::limit_reached,
                 fmt::format("the peer has its max_endpoints of {}", refusal.hint)});
        return;
      case handshake::reason::leaving: give_up(error{errc::peer_shutdown}); return;
      default: break;
    }
    give_up({errc::link_lost, "the peer turned this dial down, and may take the next"});
  }

  void handle_welcome(const handshake::welcome& welcome) {
    if (!table().confirm(place_, welcome.endpoint)) {
      const auto why =
          error{errc::session_reset, "the peer has another endpoint in this session's place"};
      if (record().established) {
        return give_up(why, action::reset);
      }
      // A request that was meant for an earlier process at this address has made the place.
      say_goodbye();
      unbind({});
      return give_up(why);
    }
    if (!record().admits(welcome.proof)) {
      give_up({errc::authentication_failed,
               "authentication failed: the peer lacks this session's secret"});
      return;
    }
    record().peer_secret = welcome.proof;
    record().epoch = epoch_;
    peer_transports_ = welcome.transports;
    auto known = state().target()->known;
    known.last_used = reached_;
    state().remember(std::move(known));
    propose_next({});
  }

  /// `failed` is why the last candidate did not work.
  void propose_next(error failed) {
    drop_setup();
    allow(state().node().options.handshake_timeout);
    while (true) {
      if (failed) {
        exhausted_ = exhausted_ || is_exhaustion(failed);
        hope_ = hope_ || failed.code() != errc::unreachable;
        reasons_ += fmt::format("; {}: {}", to_string(kind_), failed.message());
      }
      if (tried_ == plan_.candidates.size()) {
        return run_out();
      }
      kind_ = plan_.candidates[tried_++];
      if ((peer_transports_ & handshake::bit_of(kind_)) != 0) {
        stage_ = stage::opening;
        return order_link(kind_, role::dialler);
      }
      failed = {errc::unreachable, "the peer does not allow it, or cannot use it"};
    }
  }

  void run_out() {
    const bool tcp_was_tried = std::ranges::count(plan_.candidates, transport::tcp) != 0 &&
                               (peer_transports_ & handshake::bit_of(transport::tcp)) != 0;
    const auto next = hope_ ? action::retry : plan_.upgrade ? action::settle : close_if_new();
    if (next == action::close) {
      channel_->refuse(handshake::reason::no_transport);
    }
    give_up({errc::transport_unavailable,
             fmt::format(
                 "no transport works with {}{}{}", to_string(target_.where), reasons_,
                 tcp_was_tried || exhausted_ ? "" : "; allow one that both can use, such as tcp"),
             exhausted_ ? errc::limit_reached : errc::none},
            next);
  }

  void handle_opened(const result<>& opened) override {
    if (!opened) {
      propose_next(opened.error());
    } else if (send(handshake::proposal{kind_, lent_.setup->describe()})) {
      stage_ = stage::proposed;
    }
  }

  void handle_answer(const handshake::answer& answer) {
    if (!answer.accepted) {
      propose_next({answer.lasting ? errc::unreachable : errc::transport_unavailable,
                    "the peer says that " + escaped(answer.details)});
    } else if (const auto joined = lent_.setup->join(answer.details); !joined) {
      propose_next(joined.error());
    } else {
      stage_ = stage::probing;
      // Well within the time that the acceptor gives, so that the next proposal still finds it.
      const auto& options = state().node().options;
      allow(std::min(options.link_timeout, options.handshake_timeout / 2));
      await_setup();
    }
  }

  void handle_setup(const result<>& ready) override {
    if (!ready) {
      return propose_next(ready.error());
    }
    const auto& setup = *lent_.setup;
    if (kind_ == plan_.current && setup.rails() <= plan_.current_rails) {
      return propose_next({setup.lacks_a_rail() ? errc::timed_out : errc::unreachable,
                           "it has no more rails than the present link"});
    }
    agree(setup.choice(), true, hope_ || setup.lacks_a_rail());
  }

  void handle_partly_ready() override {
    const auto wait = state().node().options.link_timeout / rail_wait_divisor;
    context_.deadline.set(std::min(context_.deadline.at(), after(state().loop().now(), wait)));
  }

  dial_target target_;
  dial_plan plan_;
  stage stage_ = stage::dialling;
  std::optional<address_race> race_;
  address reached_;
  bool overtook_last_used_ = false; ///< The race had not ruled that address out.
  bool met_another_ = false;        ///< This is the second race, for that address alone.
  key_exchange_pacer::ticket turn_{[this] { context_.watcher.on_ready(); }};
  binding place_;
  std::uint32_t peer_transports_ = 0;
  std::size_t tried_ = 0;
  std::string reasons_;
  bool exhausted_ = false; ///< A candidate failed at one of the process's limits.
  bool hope_ = false;      ///< A candidate failed for a reason that may pass.
};

} // namespace

std::unique_ptr<attempt> make_dial_attempt(attempt_context context, const dial_target& target,
                                           dial_plan plan) {
  return std::make_unique<dial_attempt>(std::move(context), target, std::move(plan));
}

} // namespace weft::detail
