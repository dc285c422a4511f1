#include "actors/endpoint/connector.hpp"

#include <algorithm>
#include <bit>

#include "actors/endpoint/accept_attempt.hpp"
#include "actors/endpoint/dial_attempt.hpp"
#include "transport/protocol/accept_handshake.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto min_upgrade_delay = 250ms;

// How long a dial that knows some addresses waits for newer ones: RFC 8305's Resolution Delay.
constexpr auto look_up_patience = 50ms;

// A look-up that fails after this long is likely to hold a thread the next time too.
constexpr auto stalled_look_up = std::chrono::seconds{1};

// How long a transport is passed over after one of its links ran out of local resources. Such a
// link sets up well and then fails, so without this the session would never try another.
constexpr auto exclusion_time = 10s;
// An endpoint that has never had a link gives up after this many refusals in a row. One is not
// enough, since a handshake that is damaged on its way looks the same as a wrong key.
constexpr std::size_t max_refusals = 3;

error explained(handshake::reason why) {
  switch (why) {
    case handshake::reason::unproven:
      return {errc::authentication_failed, "authentication failed: it lacks the session's secret"};
    case handshake::reason::by_host: return {errc::refused, "the host's on_accept turned it down"};
    default: return {errc::link_lost, "its request was late, or crossed with this side's"};
  }
}

} // namespace

connector::connector(session_state& state, actor_ref<endpoint_interface> self, client& owner)
    : state_{&state},
      endpoint_{&state.endpoint()},
      self_{std::move(self)},
      owner_{&owner},
      deadline_{self_->make_timer([this] { drive([](attempt& it) { it.on_deadline(); }); })},
      alarm_{self_->make_timer([this] { on_ready(); })},
      next_dial_{self_->make_timer([this] { plan_dial(); })},
      look_up_wait_{self_->make_timer([this] { enter_window(); })},
      admitted_{self_->make_timer([this] { begin_dial(); })},
      redial_delay_{5ms, 1s},
      upgrade_delay_{500ms, 30s} {}

attempt_context connector::context() {
  return {*state_, self_, *this, deadline_};
}

bool connector::is_current(attempt_id id) const noexcept {
  return attempt_ && attempt_->id() == id;
}

transport connector::excluded() const noexcept {
  return self_->loop().now() < excluded_until_ ? excluded_ : transport::none;
}

template <class Step>
void connector::drive(const Step& step) {
  if (!attempt_) {
    return;
  }
  try {
    step(*attempt_);
  } catch (const std::exception&) { // An attempt has not touched the session.
    attempt_->give_up({current_exception_error(errc::system_error)});
  }
  const bool over = attempt_->outcome().index() != 0;
  if (place_ && (over || attempt_->was_welcomed())) {
    place_->report(now(), now() - dialled_at_, attempt_->was_welcomed());
    place_.reset();
  }
  if (!over) {
    return;
  }
  auto outcome = std::move(attempt_->outcome());
  attempt_.reset();
  if (auto* agreed = std::get_if<negotiated_link>(&outcome)) {
    succeed(std::move(*agreed));
  } else if (const auto* joined = std::get_if<dial_handshake::join_session>(&outcome)) {
    owner_->on_session_joined(*std::static_pointer_cast<endpoint_state>(joined->owner));
  } else if (const auto& failure = std::get<handshake_failure>(outcome);
             failure.next <= handshake_failure::action::settle) {
    retry(failure);
  } else {
    owner_->on_session_lost(failure);
  }
}

void connector::on_ready() {
  if (self_->loop().is_borrowed()) {
    return wake_by(now()); // A new link is an event, and only weft's thread may tell the host.
  }
  self_->activate([this] { drive([](attempt& it) { it.on_ready(); }); });
}

void connector::handle(address_resolved& message) {
  const auto began = std::exchange(looking_up_since_, std::nullopt).value_or(now());
  look_up_stalled_ = !message.addresses && now() - began >= stalled_look_up;
  auto target = *endpoint_->target();
  if (message.addresses) {
    target.known.numeric = std::move(*message.addresses);
    target.known.found_at = now();
    endpoint_->remember(target.known);
  }
  if (!plan_ || place_) {
    return;
  }
  if (message.addresses || can_do_without_look_up(target)) {
    enter_window();
  } else {
    plan_.reset();
    look_up_wait_.cancel();
    retry({message.addresses.error()});
  }
}

void connector::handle(link_opened& message) {
  if (is_current(message.attempt)) {
    drive([&](attempt& it) { it.on_opened(*message.opened); });
  }
}

void connector::handle(link_revoked& message) {
  if (is_current(message.attempt)) {
    drive([](attempt& it) { it.give_up({{errc::actor_failed, "the link's NIC actor exited"}}); });
  }
}

void connector::seek_link() {
  const auto& place = state_->place_in_line;
  if (!attempt_ && !plan_ && current_ == transport::none && next_dial_.at() == never &&
      endpoint_->target() && (!place || place->is_first())) {
    next_dial_.set(self_->loop().now() +
                   redial_delay_.next(endpoint_->node().environment->random()));
  }
}

time_point connector::spared_until() const {
  auto& node = endpoint_->node();
  const auto target = endpoint_->target();
  const auto moved_at =
      target ? endpoint_->shard().dials->line_moved_at(to_string(target->where)) : std::nullopt;
  return std::max(node.storm.spares_until(),
                  moved_at ? after(*moved_at, endpoint_->timeouts.get().session) : time_point{});
}

void connector::try_for_better() {
  port_gained_ = true;
  redial_delay_.reset();
  upgrade_delay_.reset();
  if (!attempt_ && !plan_ && current_ != transport::none) {
    schedule_upgrade();
  }
}

void connector::schedule_upgrade() {
  if (upgrade_wanted_ || port_gained_) {
    next_dial_.set(self_->loop().now() + min_upgrade_delay +
                   upgrade_delay_.next(endpoint_->node().environment->random()));
  }
}

void connector::plan_dial() {
  const auto target = endpoint_->target();
  if (!target) {
    return;
  }
  upgrading_ = current_ != transport::none;
  port_gained_ = false;
  auto plan =
      dial_plan{endpoint_->node().options.transports, upgrading_, failed_dials_, current_, rails_};
  auto& kinds = plan.candidates;
  kinds.erase(std::ranges::find(kinds, current_) + (upgrading_ && rails_ != 0 ? 1 : 0),
              kinds.end());
  if (kinds.empty()) {
    upgrading_ = false;
    return;
  }
  // Last, and not left out: it may be the only one that the peer has.
  std::ranges::stable_partition(kinds, [&](transport kind) { return kind != excluded(); });
  if (upgrading_ && kinds.back() == excluded()) {
    upgrade_wanted_ = true;
    next_dial_.set(excluded_until_);
    return;
  }
  plan_ = std::move(plan);
  look_up(*target);
}

void connector::look_up(const dial_target& target) {
  if (!looking_up_since_) {
    looking_up_since_ = now();
    endpoint_->node().environment->net().resolve_later(
        target.where, look_up_stalled_, [self = self_](resolution addresses) {
          self->send(address_resolved{std::move(addresses)});
        });
  }
  if (can_do_without_look_up(target)) {
    look_up_wait_.set(*looking_up_since_ + look_up_patience);
  }
}

/// A session's peer cannot be mistaken, so any old address will do to look for it. A new session
/// takes whoever answers, and so needs recent ones.
bool connector::can_do_without_look_up(const dial_target& target) const {
  return !target.known.numeric.empty() &&
         (state_->record().established ||
          now() < after(target.known.found_at, endpoint_->timeouts.get().handshake));
}

void connector::enter_window() {
  look_up_wait_.cancel();
  place_.emplace(*endpoint_->shard().dials, to_string(endpoint_->target()->where),
                 state_->record().established && !upgrading_, [this] { admitted_.set(now()); });
  if (place_->is_admitted()) {
    begin_dial();
  }
}

void connector::begin_dial() {
  auto plan = *std::exchange(plan_, std::nullopt);
  const auto target = *endpoint_->target();
  if (target.known.numeric.empty() || !renew_memory_reserve()) {
    place_.reset();
    return retry({target.known.numeric.empty() ? error{errc::unreachable} : out_of_memory()});
  }
  dialled_at_ = now();
  attempt_ = make_dial_attempt(context(), target, std::move(plan));
  drive([](attempt& it) { it.on_ready(); });
}

void connector::cancel_attempt() {
  attempt_.reset();
  plan_.reset();
  place_.reset();
  look_up_wait_.cancel();
  admitted_.cancel();
  upgrading_ = false;
}

void connector::succeed(negotiated_link agreed) {
  current_ = agreed.facts.kind;
  rails_ = agreed.facts.rails;
  failed_dials_ = 0;
  upgrading_ = false;
  upgrade_wanted_ =
      agreed.better_later || (excluded() != transport::none && excluded() != current_);
  next_dial_.cancel();
  schedule_upgrade();
  owner_->on_link(std::move(agreed));
}

void connector::retry(const handshake_failure& failure) {
  ++failed_dials_;
  const bool refused = failure.why.code() == errc::authentication_failed ||
                       failure.why.code() == errc::limit_reached;
  refusals_ = refused ? refusals_ + 1 : 0;
  const auto target = endpoint_->target();
  if (refusals_ == max_refusals && endpoint_->info().link == transport::none &&
      !(target && target->options.keep_dialling)) {
    state_->reporter().note_failed_dial(failure.why);
    return owner_->on_session_lost({failure.why, handshake_failure::action::close});
  }
  const bool was_upgrading = std::exchange(upgrading_, false);
  upgrade_wanted_ =
      (upgrade_wanted_ || was_upgrading) && failure.next != handshake_failure::action::settle;
  if (current_ == transport::none) {
    state_->reporter().note_failed_dial(failure.why);
    seek_link();
    owner_->on_still_unlinked();
  } else {
    schedule_upgrade();
  }
}

void connector::handle(const link_failed& lost) {
  current_ = transport::none;
  next_dial_.cancel();
  if (upgrading_) {
    cancel_attempt(); // It would not settle for the kind of link that has just gone.
  }
  if (lost.healthy) {
    redial_delay_.reset();
    upgrade_delay_.reset();
  }
  if (lost.for_want_of_resources()) {
    excluded_ = lost.kind;
    excluded_until_ = self_->loop().now() + exclusion_time;
  }
  seek_link();
}

void connector::abandon(bool worked) {
  if (attempt_) {
    attempt_->say_goodbye();
  }
  cancel_attempt();
  current_ = transport::none;
  next_dial_.cancel();
  if (worked) {
    redial_delay_.reset();
  }
}

std::optional<handshake::refusal> connector::objection(const incoming_connection& incoming) {
  const bool own_dial_wins = attempt_ && attempt_->has_requested() &&
                             endpoint_->node().incarnation > incoming.peer.incarnation;
  if (const auto refusal = accept_handshake::check(state_->record(), incoming.peer,
                                                   incoming.request, own_dial_wins)) {
    return refusal;
  }
  state_->approved = state_->approved || state_->host().approve();
  return state_->approved ? std::nullopt
                          : std::optional{handshake::refusal{handshake::reason::by_host, 0}};
}

void connector::handle(incoming_connection incoming) {
  if (const auto refusal = objection(incoming)) {
    incoming.channel.refuse(refusal->why, refusal->hint);
    endpoint_->node().note_dropped(*endpoint_->shard().counters, incoming.channel.connection(),
                                   explained(refusal->why));
    if (refusal->why == handshake::reason::by_host) {
      owner_->on_session_lost({error{errc::closed}, handshake_failure::action::close});
    }
    return;
  }
  cancel_attempt();
  next_dial_.cancel();
  try {
    attempt_ = make_accept_attempt(
        context(), std::move(incoming),
        std::has_single_bit(endpoint_->domain().ports().usable()) ? transport::none : excluded());
  } catch (const std::exception&) {
    return retry({current_exception_error(errc::system_error)});
  }
  drive([](attempt& /*it may have failed already*/) {});
}

} // namespace weft::detail
