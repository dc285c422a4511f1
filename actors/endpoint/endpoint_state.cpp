#include "actors/endpoint/endpoint_state.hpp"

#include <algorithm>

#include "actors/endpoint/link_driver.hpp"

namespace weft::detail {
namespace {

// Connections that wait for the actor. Only the newest can still have a dialler behind it.
constexpr std::size_t max_offered = 4;

constexpr auto memory_retry_delay = std::chrono::milliseconds{20};

} // namespace

endpoint_state::endpoint_state(std::shared_ptr<domain_state> home, std::size_t shard)
    : home_{std::move(home)},
      loop_{node().shards[shard].loop.get()},
      counters_{node().shards[shard].counters},
      shard_{shard},
      serial_{node().endpoints_made++},
      delivery_{*this, *home_, shard},
      backlog_{queue_, delivery_, backlog_surroundings()} {
  info_.shard = shard;
  info_.authenticated = home_->proof().current() != nullptr;
  bound_.copy_from(home_->bound());
  begin_session();
}

std::shared_ptr<endpoint_state> endpoint_state::dialled(std::shared_ptr<domain_state> home,
                                                        std::size_t shard, address where,
                                                        const connect_options& options) {
  auto state = make_process_owned<endpoint_state>(std::move(home), shard);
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
  auto state = make_process_owned<endpoint_state>(std::move(home), shard);
  state->info_.peer_address = first.channel.connection().remote();
  state->info_.channel = first.wish.channel;
  state->note_peer(first.peer, place);
  state->record_.peer_secret = first.wish.proof;
  return state;
}

send_backlog::surroundings endpoint_state::backlog_surroundings() {
  return {[this] { return loop_->events().now(); }, [this] { return bound_.transmit(); },
          [this] {
            const auto* side = bound_.transmit();
            return side == nullptr || (*side)->has_room_or_wait(2 * serial_ + 1, delivery_.waker());
          }};
}

void endpoint_state::begin_session() {
  session_.emplace(node().options.window_bytes, delivery_, served_, counters_->on(transport::none));
  const auto now = loop_->events().now();
  record_ = {.own_secret = node().world->new_secret(),
             .expires_at = after(now, node().options.session_timeout),
             .unlinked_at = now};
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
  if (--holders_ == 0 && heir_ == nullptr && !is_inherited()) {
    auto lock = std::unique_lock{mutex_};
    const bool dialled = target_.has_value();
    lock.unlock();
    if (dialled) {
      request_close(node().options.close_timeout, false);
    }
  }
}

bool endpoint_state::goes_by(std::uint64_t serial) const {
  if (serial == serial_) {
    return true;
  }
  const auto lock = std::scoped_lock{mutex_};
  return std::ranges::count(merged_serials_, serial) != 0;
}

bool endpoint_state::await_pairing(endpoint_state& accepted) {
  const auto channel = accepted.info().channel;
  const auto lock = std::scoped_lock{mutex_};
  if (!target_ || info_.status != endpoint_status::connecting || heir_ != nullptr ||
      info_.channel != channel) {
    return false;
  }
  pairing_waiters_.emplace(accepted.serial(), accepted.host().waker());
  return true;
}

void endpoint_state::wake_pairing_waiters() {
  auto lock = std::unique_lock{mutex_};
  const auto waiters = std::exchange(pairing_waiters_, {});
  lock.unlock();
  for (const auto& [serial, wake] : waiters) {
    wake();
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
    queue_.shut(error{errc::closed});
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

void endpoint_state::remember(known_addresses known) {
  const auto lock = std::scoped_lock{mutex_};
  target_->known = std::move(known);
}

std::optional<close_request> endpoint_state::closing() const {
  const auto lock = std::scoped_lock{mutex_};
  return closing_;
}

void endpoint_state::lend_to(actor_ref<endpoint_interface> actor, link_driver* driver,
                             timer* deadlines) {
  self_.state_ = actor ? shared_from_this() : nullptr;
  life_ = actor.get();
  driver_ = driver;
  deadlines_ = deadlines;
  actor_.hold(std::move(actor));
}

bool endpoint_state::approved() {
  return approved_ = approved_ || delivery_.approve();
}

void endpoint_state::distrust_session(const error& why) noexcept {
  record_.distrust = record_.distrust ? record_.distrust : why;
  drop_link(why);
}

void endpoint_state::fail_with_current_exception() noexcept {
  if (life_ != nullptr) {
    life_->fail_with_current_exception(); // That calls distrust_session().
  } else {
    distrust_session(persistently([] { return current_exception_error(errc::actor_failed); }));
  }
}

void endpoint_state::take_submissions() {
  backlog_.take();
  expect_deadline(backlog_.next_deadline());
}

[[gnu::noinline]] void endpoint_state::serve_queue() {
  in_session([this] {
    auto& out = session_->out();
    auto usable = record_.established && !record_.distrust;
    if (usable && backlog_.has_operations() && !out.log().try_prepare()) {
      usable = false;
      expect_deadline(loop_->now() + memory_retry_delay); // That serves the queue again.
    }
    backlog_.drain_into(usable ? &out : nullptr);
    out.complete_delivered();
    backlog_.wake_writable_waits(out);
    expect_deadline(backlog_.next_deadline());
  });
}

void endpoint_state::update_delivery() {
  in_session([this] {
    delivery_.budget().reconsider([this] {
      session_->out().asked().resume();
      if (paused_ || delivery_.over_budget()) {
        session_->in().hold();
      } else {
        session_->in().resume();
      }
    });
  });
}

void endpoint_state::expect_deadline(time_point deadline) {
  if (deadlines_ != nullptr && deadline < deadlines_->at()) {
    deadlines_->set(deadline);
  }
}

error endpoint_state::expire_operations() {
  const auto now = loop_->events().now();
  auto& out = session_->out();
  for (const auto why : {out.forbidden_gap(now), backlog_.forbidden_gap(now)}) {
    if (why != errc::none) {
      return {why, "a message that may leave no gap was given up: " + error{why}.message()};
    }
  }
  in_session([&] {
    expect_deadline(out.expire(now));
    backlog_.expire(now);
    expect_deadline(backlog_.next_deadline());
  });
  return {};
}

void endpoint_state::drop_link(const error& why) {
  if (driver_ != nullptr) {
    driver_->drop(why);
  }
}

void endpoint_state::take_back() {
  if (!session_ || record_.distrust) { // The reset gives everything back.
    return;
  }
  in_session([this] {
    session_->in().take_back();
    if (driver_ != nullptr) {
      driver_->take_back();
    } else {
      session_->out().take_back(false);
    }
  });
  announce(delivery_changed{});
}

} // namespace weft::detail
