#include "runtime/endpoint/endpoint_state.hpp"

#include "runtime/shard/call_host.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace weft {

endpoint::endpoint(const endpoint& other) noexcept : state_{other.state_} {
  if (state_) {
    state_->add_holder();
  }
}

endpoint& endpoint::operator=(const endpoint& other) noexcept {
  if (this != &other) {
    *this = endpoint{other};
  }
  return *this;
}

endpoint& endpoint::operator=(endpoint&& other) noexcept {
  auto taken = endpoint{std::move(other)};
  state_.swap(taken.state_);
  return *this;
}

endpoint::~endpoint() {
  if (state_) {
    state_->remove_holder();
  }
}

namespace detail {

endpoint_state::endpoint_state(std::shared_ptr<domain_state> domain, node_context& node,
                               std::size_t shard, endpoint_info info,
                               std::optional<dial_target> target)
    : timeouts{node.options},
      domain_{std::move(domain)},
      node_{&node},
      shard_{&node.shards[shard]},
      loop_{shard_->loop.get()},
      serial_{node.endpoints_made++},
      hash_{info.channel.empty() ? serial_ : std::hash<std::string>{}(info.channel)},
      session_key_{node.session_keys_made++},
      info_{std::move(info)},
      target_{std::move(target)} {
  if (target_ && target_->options.on_event) {
    own_event_handler_ =
        std::make_shared<event_handler>(std::exchange(target_->options.on_event, nullptr));
  }
}

endpoint endpoint_state::uncounted_handle() {
  auto made = endpoint{};
  std::construct_at(&made.state_, shared_from_this()); // It is empty.
  return made;
}

endpoint endpoint_state::handle() {
  auto made = uncounted_handle();
  add_holder();
  return made;
}

result<endpoint> endpoint_state::held_handle(bool is_for_peer) {
  const auto fresh =
      session_hold{this, [weak = weak_from_this()](void* /*not its own*/) {
                     if (const auto alive = weak.lock(); alive && !alive->is_inherited()) {
                       alive->current().actor().send(session_changed{});
                     }
                   }};
  while (true) {
    const auto hold = current().queue().hold(fresh, is_for_peer);
    if (!hold) {
      return tl::unexpected{hold.error()};
    }
    if (*hold) { // Otherwise it has just merged into another.
      auto passing = handle();
      passing.state_ = hold_pass::attach(passing.state_, *hold);
      return passing;
    }
  }
}

std::shared_ptr<const event_handler> endpoint_state::own_event_handler() const {
  const auto lock = std::scoped_lock{mutex_};
  return own_event_handler_;
}

void endpoint_state::drop_own_event_handler() {
  auto lock = std::unique_lock{mutex_};
  const auto dropped = std::exchange(own_event_handler_, nullptr);
  lock.unlock();
}

void endpoint_state::on_closed(std::function<void(const error&)> handler) {
  auto lock = std::unique_lock{mutex_};
  if (survivor_ == nullptr && !told_cause_) {
    close_handlers_.push_back(std::move(handler));
    return;
  }
  const auto cause = told_cause_;
  lock.unlock();
  cause ? handler(*cause) : current().on_closed(std::move(handler));
}

void endpoint_state::tell_of_close(const error& cause) {
  auto lock = std::unique_lock{mutex_};
  told_cause_ = cause;
  const auto handlers = std::exchange(close_handlers_, {});
  lock.unlock();
  for (const auto& handler : handlers) {
    call_host(*shard_->counters, [&] { handler(cause); });
  }
}

void endpoint_state::remove_holder() {
  if (--holders_ == 0 && survivor_ == nullptr && !is_inherited()) {
    auto lock = std::unique_lock{mutex_};
    const bool dialled = target_.has_value();
    lock.unlock();
    if (dialled) {
      request_close(timeouts.get().close, false);
    }
  }
}

endpoint_info endpoint_state::info() const {
  const auto lock = std::scoped_lock{mutex_};
  auto snapshot = info_;
  snapshot.dialled = target_.has_value();
  if (info_.last_error) {
    snapshot.last_error_age = loop_->events().now() - last_error_at_;
  }
  return snapshot;
}

void endpoint_state::set_last_error(const error& why) noexcept {
  info_.last_error = why;
  last_error_at_ = loop_->events().now();
  status_ = info_.status;
}

void endpoint_state::note_error(const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  set_last_error(why);
}

[[gnu::noinline]] error endpoint_state::find_unavailability() const {
  const auto lock = std::scoped_lock{mutex_};
  switch (info_.status) {
    case endpoint_status::draining: return error{errc::peer_shutdown};
    case endpoint_status::connecting: // With no error, this is its first dial.
    case endpoint_status::degraded: return info_.last_error;
    default: return {};
  }
}

std::optional<dial_target> endpoint_state::target() const {
  const auto lock = std::scoped_lock{mutex_};
  return target_;
}

void endpoint_state::remember(known_addresses known) {
  const auto lock = std::scoped_lock{mutex_};
  target_->known = std::move(known);
}

[[gnu::noinline]] void endpoint_state::request_close(duration timeout, bool leaving) {
  const auto deadline = after(loop_->events().now(), timeout);
  auto lock = std::unique_lock{mutex_};
  if (closing_ && closing_->deadline <= deadline) {
    return;
  }
  const auto request = closing_.emplace(deadline, closing_ ? closing_->leaving : leaving);
  queue_.shut(error{errc::closed});
  lock.unlock();
  actor_.send(close_requested{request});
}

std::optional<close_request> endpoint_state::closing() const {
  const auto lock = std::scoped_lock{mutex_};
  return closing_;
}

void endpoint_state::mark_closed(const error& cause) {
  const auto lock = std::scoped_lock{mutex_};
  info_.status = endpoint_status::closed;
  set_last_error(cause);
  closed_ = true;
}

std::optional<dial_target> endpoint_state::mark_reset(const error& cause) {
  const auto lock = std::scoped_lock{mutex_}; // So that nothing merges into one that is to close.
  closed_ = !target_ || closing_;
  info_.status = closed_ ? endpoint_status::closed : endpoint_status::connecting;
  set_last_error(cause);
  if (closed_) {
    return std::nullopt;
  }
  session_key_ = node_->session_keys_made++;
  return target_;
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
  if (!target_ || info_.status != endpoint_status::connecting || survivor_ != nullptr ||
      info_.channel != channel) {
    return false;
  }
  pairing_waiters_.emplace(accepted.serial(), accepted.weak_from_this());
  return true;
}

void endpoint_state::wake_pairing_waiters() {
  auto lock = std::unique_lock{mutex_};
  const auto waiters = std::exchange(pairing_waiters_, {});
  lock.unlock();
  for (const auto& [serial, waiter] : waiters) {
    if (const auto alive = waiter.lock()) {
      alive->actor().send(delivery_changed{});
    }
  }
}

bool endpoint_state::merge_into(endpoint_state& survivor,
                                const std::function<operation_list()>& take_backlog) {
  const auto locks = std::scoped_lock{mutex_, survivor.mutex_};
  const auto publish = [&] {
    survivor_handle_ = survivor.handle();
    survivor.target_ = target_;
    survivor.own_event_handler_ = std::move(own_event_handler_);
    std::ranges::move(std::exchange(close_handlers_, {}),
                      std::back_inserter(survivor.close_handlers_));
    std::ignore = survivor.timeouts.set(target_->options.timeouts); // They have been checked.
    survivor.merged_serials_.push_back(serial_);
    survivor.merged_serials_.insert(survivor.merged_serials_.end(), merged_serials_.begin(),
                                    merged_serials_.end());
    survivor.info_.peer_address = info_.peer_address;
    survivor.closing_ = closing_;
    survivor.bound_.adopt(bound_);
    void* unset = nullptr;
    survivor.context.compare_exchange_strong(unset, context);
    survivor_.store(&survivor, std::memory_order_release);
  };
  return !survivor.closed_ && queue_.move_to(survivor.queue_, take_backlog, publish);
}

} // namespace detail
} // namespace weft
