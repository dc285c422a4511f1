#include "actors/endpoint/endpoint_state.hpp"

#include <algorithm>

#include <boost/crc.hpp>

#include "actors/endpoint/link_driver.hpp"

namespace weft::detail {
namespace {

// Connections that wait for the actor. Only the newest can still have a dialler behind it.
constexpr std::size_t max_offered = 4;
constexpr auto stall_time = std::chrono::seconds{1};

/// Both ends work out the same id from what they have agreed on.
std::uint64_t session_id(std::uint64_t own, const binding& place) {
  const auto theirs = place.peer.incarnation;
  const bool own_first =
      place.peer.scope == numbering::paired ? own < theirs : place.peer.scope == numbering::dialled;
  const auto parts = std::array{own_first ? own : theirs, own_first ? theirs : own,
                                static_cast<std::uint64_t>(place.connection)};
  auto hash = boost::crc_optimal<64, 0x42f0e1eba9ea3693>{};
  hash.process_bytes(parts.data(), sizeof parts);
  hash.process_bytes(place.peer.channel.data(), place.peer.channel.size());
  return hash.checksum();
}

} // namespace

bool is_orderly(const error& cause) noexcept {
  return cause.code() == errc::closed || cause.code() == errc::peer_closed ||
         cause.code() == errc::peer_shutdown;
}

endpoint_state::endpoint_state(std::shared_ptr<domain_state> home, std::size_t shard)
    : home_{std::move(home)},
      loop_{node().shards[shard].loop.get()},
      counters_{node().shards[shard].counters},
      shard_{shard},
      serial_{node().endpoints_made++},
      delivery_{*this, *home_, shard} {
  info_.shard = shard;
  info_.authenticated = home_->proof().current() != nullptr;
  bound_.copy_from(home_->bound());
  begin_session();
}

std::shared_ptr<endpoint_state> endpoint_state::dialled(std::shared_ptr<domain_state> home,
                                                        std::size_t shard, address where,
                                                        const connect_options& options) {
  auto state = std::make_shared<endpoint_state>(std::move(home), shard);
  state->approved_ = true;
  state->info_.peer_address = where;
  state->meter_.rename(to_string(where));
  state->info_.channel = options.channel;
  if (!options.channel.empty()) {
    state->in_line_.emplace(state->home_->dials(), to_string(where) + ' ' + options.channel,
                            [waiting = state.get()] { waiting->announce(turn_came{}); });
  }
  state->nics_.adopt(options.nic);
  state->target_ = {std::move(where), options};
  state->target_->options.nic = {};
  return state;
}

std::shared_ptr<endpoint_state> endpoint_state::accepted(std::shared_ptr<domain_state> home,
                                                         std::size_t shard, const binding& place,
                                                         const incoming_connection& first) {
  auto state = std::make_shared<endpoint_state>(std::move(home), shard);
  state->info_.peer_address = first.channel.connection().remote();
  state->info_.channel = first.wish.channel;
  state->note_peer(first.peer, place);
  state->record_.peer_secret = first.wish.proof;
  return state;
}

void endpoint_state::begin_session() {
  session_.emplace(node().options.window_bytes, delivery_, served_, counters_->on(transport::none));
  record_ = {.own_secret = node().world->new_secret(),
             .expires_at = after(loop_->events().now(), node().options.session_timeout)};
  if (paused_) {
    session_->in().hold();
  }
}

endpoint endpoint_state::handle() {
  auto made = endpoint{};
  made.state_ = shared_from_this();
  add_holder();
  return made;
}

void endpoint_state::remove_holder() {
  if (--holders_ == 0 && heir_ == nullptr && target()) {
    request_close(node().options.close_timeout, false);
  }
}

void endpoint_state::offer_connection(incoming_connection incoming) {
  {
    const auto lock = std::scoped_lock{mutex_};
    if (info_.status == endpoint_status::closed) {
      return;
    }
    if (offered_.size() == max_offered) {
      offered_.erase(offered_.begin());
    }
    offered_.push_back(std::move(incoming));
  }
  announce(connection_offered{});
}

std::vector<incoming_connection> endpoint_state::take_connections() {
  const auto lock = std::scoped_lock{mutex_};
  return std::exchange(offered_, {});
}

void endpoint_state::request_close(duration timeout, bool leaving) {
  const auto deadline = after(loop_->events().now(), timeout);
  {
    const auto lock = std::scoped_lock{mutex_};
    closing_ = closing_ ? close_request{std::min(closing_->deadline, deadline), closing_->leaving}
                        : close_request{deadline, leaving};
    intake_.shut(error{errc::closed});
  }
  announce(close_requested{});
}

void endpoint_state::set_paused(bool paused) {
  paused_ = paused;
  if (paused && loop_->is_current() && session_) {
    session_->in().hold();
  } else {
    announce(delivery_changed{});
  }
}

endpoint_info endpoint_state::info() const {
  const auto lock = std::scoped_lock{mutex_};
  return info_;
}

bool endpoint_state::is_closed() const {
  const auto lock = std::scoped_lock{mutex_};
  return info_.status == endpoint_status::closed;
}

std::optional<dial_target> endpoint_state::target() const {
  const auto lock = std::scoped_lock{mutex_};
  return target_;
}

std::optional<close_request> endpoint_state::closing() const {
  const auto lock = std::scoped_lock{mutex_};
  return closing_;
}

void endpoint_state::lend_to(actor_ref<endpoint_interface> actor, link_driver* driver,
                             timer* deadlines) {
  self_.state_ = actor ? shared_from_this() : nullptr;
  driver_ = driver;
  deadlines_ = deadlines;
  actor_.hold(std::move(actor));
}

bool endpoint_state::approved() {
  return approved_ = approved_ || delivery_.approve();
}

void endpoint_state::serve_queue() {
  auto& out = session_->out();
  intake_.drain_into(record_.established ? &out : nullptr,
                     [this] { return loop_->events().now(); });
  out.complete_delivered();
  const auto* sides = bound_.get();
  intake_.wake_writers(out, delivery_, [&] {
    return sides == nullptr || !sides->transmit ||
           sides->transmit->has_room_or_wait(2 * serial_ + 1, delivery_.waker());
  });
}

void endpoint_state::update_delivery() {
  session_->out().asked().resume();
  if (paused_ || delivery_.over_budget()) {
    session_->in().hold();
  } else {
    session_->in().resume();
  }
}

void endpoint_state::expect_deadline(time_point deadline) {
  if (deadlines_ != nullptr && deadline < deadlines_->at()) {
    deadlines_->set(deadline);
  }
}

error endpoint_state::expire_operations() {
  const auto now = loop_->events().now();
  auto& out = session_->out();
  for (const auto why : {out.forbidden_gap(now), intake_.forbidden_gap(now)}) {
    if (why != errc::none) {
      return {why, "a message that may leave no gap was given up: " + error{why}.message()};
    }
  }
  expect_deadline(out.expire(now));
  expect_deadline(intake_.expire(now, delivery_));
  return {};
}

void endpoint_state::drop_link(const error& why) {
  if (driver_ != nullptr) {
    driver_->drop(why);
  }
}

void endpoint_state::take_back() {
  if (session_) {
    session_->in().take_back();
    session_->out().take_back();
    if (driver_ != nullptr) {
      driver_->take_back();
    }
    announce(delivery_changed{});
  }
}

void endpoint_state::note_peer(const handshake::hello& peer, const binding& place) {
  record_.place = place;
  meter_.rename(peer.name);
  const auto lock = std::scoped_lock{mutex_};
  info_.peer_name = peer.name;
  info_.peer_incarnation = peer.incarnation;
  info_.connection_id = static_cast<std::uint64_t>(place.connection);
  info_.session_id = session_id(node().incarnation, place);
}

void endpoint_state::note_failed_dial(const error& why) {
  counters_->failed_dials.add();
  node().log.write(
      record_.established && why.code() == errc::authentication_failed ? log_level::warning
                                                                       : log_level::debug,
      [&] { return "no link to " + to_string(info().peer_address) + ": " + why.message(); });
  const auto lock = std::scoped_lock{mutex_};
  info_.last_error = why;
}

std::ptrdiff_t endpoint_state::rank_of(transport kind) const {
  const auto& order = node().options.transports;
  return std::ranges::find(order, kind) - order.begin();
}

void endpoint_state::note_link(const link_facts& added) {
  const auto kind = added.kind;
  const auto before = info().link;
  auto event = endpoint_event{.kind = event_kind::connected};
  if (std::exchange(record_.established, true)) {
    event.kind = event_kind::resumed;
    event.cause =
        record_.linked ? error{errc::link_lost, "a newer link took its place"} : record_.link_error;
    event.pause = record_.linked ? duration{} : loop_->events().now() - record_.unlinked_at;
    counters_->on(kind).reconnects.add();
    counters_->on(kind).failovers.add(
        (kind == before ? added.rails < rails_ : rank_of(kind) > rank_of(before)) ? 1 : 0);
    counters_->reconnect_pause.observe(event.pause);
  }
  best_link_ = rank_of(kind) < rank_of(best_link_) ? kind : best_link_;
  rails_ = added.rails;
  record_.linked = true;
  counters_->on(kind).links_opened.add();
  delivery_.count_on(counters_->on(kind));
  {
    const auto lock = std::scoped_lock{mutex_};
    info_.status = endpoint_status::connected;
    info_.link = kind;
    info_.epoch = added.epoch;
    info_.encrypted = added.encrypted;
    info_.fallback = kind != best_link_ || added.rdma_failed;
    info_.reconnects += event.kind == event_kind::resumed ? 1 : 0;
  }
  measure();
  session_->out().asked().fail_unrepeatable();
  serve_queue();
  delivery_.emit(std::move(event));
}

void endpoint_state::note_link_lost(const error& why, bool it_worked) {
  record_.linked = false;
  record_.link_error = why;
  record_.unlinked_at = loop_->now();
  if (it_worked) { // A link that never worked buys no time.
    record_.expires_at = after(loop_->now(), node().options.session_timeout);
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    info_.status = endpoint_status::degraded;
    info_.last_error = why;
    counters_->on(info_.link).links_lost.add();
  }
  measure();
  counters_->protocol_errors.add(why.code() == errc::protocol_error ? 1 : 0);
  session_->out().asked().fail_unrepeatable();
  delivery_.emit({.kind = event_kind::degraded, .cause = why});
}

bool endpoint_state::measure() {
  auto reading = endpoint_reading{};
  auto& figures = reading.figures;
  figures[peer_figures::sent] = sent_before_;
  figures[peer_figures::received] = received_before_;
  if (session_) {
    const auto now = loop_->now();
    const auto consumed = session_->consumed();
    if (session_->in().idle() || !record_.linked ||
        std::exchange(record_.consumed, consumed) != consumed) {
      record_.consuming_at = never;
    } else {
      record_.consuming_at = std::min(record_.consuming_at, now);
    }
    reading.stalled = now >= after(record_.consuming_at, stall_time);
    reading.credit_bytes = record_.linked ? session_->out().credit_bytes() : 0;
    figures[peer_figures::sent] += session_->out().sent();
    figures[peer_figures::received] += session_->in().delivered();
    figures[peer_figures::send_backlog] = session_->out().backlog_bytes() + intake_.weight();
    figures[peer_figures::receive_backlog] = session_->in().backlog_bytes();
    figures[peer_figures::down] = record_.linked ? 0 : 1;
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    info_.send_backlog_bytes = figures[peer_figures::send_backlog];
    info_.receive_backlog_bytes = figures[peer_figures::receive_backlog];
    info_.stalled = reading.stalled;
    figures[peer_figures::reconnects] = info_.reconnects;

    reading.status = session_ ? info_.status : endpoint_status::closed;
    reading.link = info_.status == endpoint_status::connected ? info_.link : transport::none;
    reading.fallback = info_.fallback;
  }
  const bool may_stall =
      figures[peer_figures::receive_backlog] != 0 && record_.linked && !reading.stalled;
  meter_.publish(reading);
  return may_stall;
}

std::uint64_t endpoint_state::abort_session(const error& cause, const error& gate) {
  auto left = intake_.evict(gate);
  served_.calls().end_session();
  if (const auto place = std::exchange(record_.place, std::nullopt)) {
    home_->connections().close(*place);
  }
  counters_->session_resets.add(record_.established && !is_orderly(cause) ? 1 : 0);
  const auto unconfirmed = session_->out().unconfirmed();
  session_->out().abort(cause);
  const auto queued = left.work.abort(cause, delivery_);
  for (auto& writer : left.writers) {
    delivery_.complete(std::move(writer), gate ? failure{gate} : result<>{});
  }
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

  const auto unconfirmed = abort_session(cause, gate);
  begin_session();
  measure();
  home_->receives().end_source(serial_, because(errc::session_reset, cause));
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
  home_->receives().end_source(serial_,
                               cause.code() == errc::closed ? cause : because(errc::closed, cause));
  if (approved_) {
    delivery_.emit({.kind = event_kind::closed, .cause = cause, .unconfirmed = unconfirmed});
  }
  node().endpoints.remove(*this, is_orderly(cause));
}

void endpoint_state::merge_into(const std::shared_ptr<endpoint_state>& heir) {
  auto merged = false;
  {
    const auto locks = std::scoped_lock{mutex_, heir->mutex_};
    merged = heir->info_.status != endpoint_status::closed && intake_.move_to(heir->intake_, [&] {
      heir_handle_ = heir->handle();
      heir->target_ = target_;
      heir->info_.peer_address = info_.peer_address;
      heir->closing_ = closing_;
      heir->bound_.adopt(bound_);
      void* unset = nullptr;
      heir->context_.compare_exchange_strong(unset, context_);
      heir_.store(heir.get(), std::memory_order_release);
    });
  }
  if (!merged) {
    end({errc::peer_closed, "the session that this connect pairs with is closing"});
    return;
  }
  home_->receives().rename(serial_, heir->serial_);
  if (paused_) {
    heir->set_paused(true);
  }
  heir->announce(work_submitted{});
  heir->announce(close_requested{}); // It looks whether there is such a request, and a target.
  session_.reset();
  measure();
  nics_ = {};
  leave_line();
  node().endpoints.remove(*this, true);
}

} // namespace weft::detail
