#include "actors/endpoint/endpoint_state.hpp"

#include <algorithm>

#include "actors/endpoint/link_driver.hpp"

namespace weft::detail {
namespace {

// Connections that wait for the actor. Only the newest can still have a dialler behind it.
constexpr std::size_t max_offered = 4;

} // namespace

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

[[gnu::noinline]] void endpoint_state::serve_queue() {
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

} // namespace weft::detail
