#include <weft/endpoint.hpp>

#include <limits>
#include <numeric>

#include "actors/endpoint/endpoint_state.hpp"
#include "actors/endpoint/link_driver.hpp"

// The public handle, and the send path: straight into the session's log on the endpoint's shard,
// and through its queue from anywhere else.

namespace weft {
namespace {

using namespace detail;

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

// What an allocator could be asked for. The receiver has the last word.
constexpr std::size_t max_message_bytes = no_limit / 2;

failure refuse(endpoint_state& state) {
  if (state.loop().is_current()) {
    state.counters().back_pressure.add();
  } else {
    state.counters().submitter_back_pressure.fetch_add(1, std::memory_order_relaxed);
  }
  return fail(errc::would_block);
}

operation make_operation(endpoint_state& state, std::optional<message_id> id, completion done,
                         const operation_options& options) {
  auto made = operation{std::move(done), nullptr, id};
  if (options.timeout || options.stop.stop_possible()) {
    made.limits = std::make_unique<operation_limits>();
    made.limits->reset_on_gap = options.reset_on_gap;
    if (options.timeout) {
      made.limits->deadline = after(state.loop().events().now(), *options.timeout);
    }
    made.limits->on_stop.emplace(options.stop,
                                 [limits = made.limits.get(), endpoint = state.weak_from_this()] {
                                   limits->cancelled = true;
                                   if (const auto alive = endpoint.lock()) {
                                     alive->current().announce(operation_cancelled{});
                                   }
                                 });
  }
  return made;
}

/// Runs `push` on the queue of the endpoint that `state` now is, and announces a new batch.
template <class Push>
result<> enqueue(endpoint_state& state, const Push& push) {
  while (true) {
    auto& target = state.current();
    const auto admitted = push(target.queue());
    if (!admitted) {
      return admitted.error().code() == errc::would_block ? refuse(target)
                                                          : failure{admitted.error()};
    }
    if (*admitted == intake::admission::first) {
      target.announce(work_submitted{});
    }
    if (*admitted != intake::admission::moved) {
      return {};
    }
  }
}

template <class Add>
result<> enqueue_work(endpoint_state& state, std::size_t limit, const Add& add) {
  return enqueue(state, [&](intake& queue) { return queue.push(limit, add); });
}

/// One that is overdue from the start goes through the queue, where it ends as `not_sent`.
bool goes_directly(endpoint_state& state, const operation& op) {
  return state.is_direct() && (!op.limits || op.overdue(state.loop().events().now()) == errc::none);
}

void notify_link(endpoint_state& state) {
  if (auto* driver = state.driver()) {
    driver->sent();
  }
}

/// `borrowed`, unless empty, is the message and stays valid until `op` completes.
template <class Fill>
result<> send_large(endpoint_state& state, message_id id, std::size_t size, const Fill& fill,
                    const_bytes borrowed, operation op) {
  if (size > max_message_bytes) {
    return fail(errc::message_too_large, "no message can be that long");
  }
  const bool direct = goes_directly(state, op);
  if (direct && !state.conversation().out().can_offer(borrowed.empty())) {
    return refuse(state);
  }
  auto source = large_source{borrowed};
  auto limit = intake::limit_bytes;
  if (borrowed.empty()) {
    // Ask first, so that no copy is made in vain, and make it outside the queue's lock.
    if (auto room =
            direct ? result<>{} : enqueue(state, [&](intake& queue) { return queue.has_room(); });
        !room) {
      return room;
    }
    const auto copy = std::shared_ptr<std::byte[]>{new std::byte[size]}; // NOLINT(*-c-arrays)
    fill(mutable_bytes{copy.get(), size});
    source = {{copy.get(), size}, copy};
    limit = no_limit;
  }
  if (!direct) {
    return enqueue_work(state, limit, [&](submissions& queued) {
      queued.add_large(id, std::move(source), std::move(op));
    });
  }
  state.expect_deadline(op.deadline());
  state.conversation().out().offer(id, std::move(source), std::move(op));
  notify_link(state);
  return {};
}

template <class Fill>
result<> send_any(endpoint_state* handle, message_id id, std::size_t size, const Fill& fill,
                  const_bytes borrowed, completion done, const operation_options& options) {
  if (handle == nullptr) {
    return fail(errc::closed);
  }
  auto& state = handle->current();
  auto op = make_operation(state, id, std::move(done), options);
  if (size >= large_message_bytes) {
    return send_large(state, id, size, fill, borrowed, std::move(op));
  }
  if (!goes_directly(state, op)) {
    return enqueue_work(state, intake::limit_bytes, [&](submissions& queued) {
      queued.add_small(id, size, fill, std::move(op));
    });
  }
  auto& out = state.conversation().out();
  auto* body = !op.tracked() || out.can_track() ? out.reserve(size) : nullptr;
  if (body == nullptr) {
    return refuse(state);
  }
  fill(mutable_bytes{body, size});
  if (op.tracked()) {
    state.expect_deadline(op.deadline());
    out.commit(id, size, std::move(op));
  } else {
    out.commit(id, size);
  }
  notify_link(state);
  return {};
}

auto copier(const_bytes bytes) {
  return [bytes](mutable_bytes target) { copy_bytes(target.data(), bytes); };
}

} // namespace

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

result<> endpoint::send(message_id id, std::span<const std::byte> bytes) const {
  // The commonest case, with nothing in it that it does not need.
  if (state_ && state_->is_direct() && bytes.size() < large_message_bytes) [[likely]] {
    auto& out = state_->conversation().out();
    auto* body = out.reserve(bytes.size());
    if (body == nullptr) {
      return refuse(*state_);
    }
    copy_bytes(body, bytes);
    out.commit(id, bytes.size());
    notify_link(*state_);
    return {};
  }
  return send(id, bytes, nullptr);
}

result<> endpoint::send(message_id id, std::span<const std::byte> bytes, completion done,
                        const operation_options& options) const {
  // Without a completion, the caller could never know when it has its bytes back.
  const auto borrowed = done ? bytes : const_bytes{};
  return send_any(state_.get(), id, bytes.size(), copier(bytes), borrowed, std::move(done),
                  options);
}

result<> endpoint::send_parts(message_id id, std::span<const std::span<const std::byte>> parts,
                              completion done, const operation_options& options) const {
  const auto size = std::accumulate(parts.begin(), parts.end(), std::size_t{0},
                                    [](std::size_t sum, const_bytes part) {
                                      return sum + std::min(part.size(), no_limit - sum);
                                    });
  const auto gather = [parts](mutable_bytes target) {
    auto* end = target.data();
    for (const auto part : parts) {
      end = copy_bytes(end, part);
    }
  };
  return send_any(state_.get(), id, size, gather, {}, std::move(done), options);
}

result<> endpoint::send_packed(message_id id, std::size_t size, const packer& pack, completion done,
                               const operation_options& options) const {
  return send_any(state_.get(), id, size, pack, {}, std::move(done), options);
}

result<> endpoint::flush(completion done, const operation_options& options) const {
  if (!state_) {
    return fail(errc::closed);
  }
  auto op = make_operation(*state_, std::nullopt, std::move(done), options);
  return enqueue(*state_, [&](intake& queue) { return queue.push_flush(op); });
}

result<> endpoint::when_writable(completion done, const operation_options& options) const {
  if (!state_) {
    return fail(errc::closed);
  }
  auto op = make_operation(*state_, std::nullopt, std::move(done), options);
  return enqueue(*state_, [&](intake& queue) { return queue.push_writer(op); });
}

void endpoint::pause_delivery() const {
  if (state_) {
    state_->current().set_paused(true);
  }
}

void endpoint::resume_delivery() const {
  if (state_) {
    state_->current().set_paused(false);
  }
}

void endpoint::acknowledge_reset() const {
  if (state_) {
    state_->current().queue().open_if(errc::session_reset);
  }
}

void endpoint::drop_link() const {
  if (state_) {
    state_->current().announce(link_drop_requested{});
  }
}

void endpoint::close(std::optional<duration> timeout) const {
  // Again if it has merged into another meanwhile, which then missed the request.
  for (const endpoint_state* asked = nullptr; state_ && asked != &state_->current();) {
    auto& state = state_->current();
    state.request_close(timeout.value_or(state.node().options.close_timeout), false);
    asked = &state;
  }
}

endpoint_info endpoint::info() const {
  return state_ ? state_->current().info() : endpoint_info{.status = endpoint_status::closed};
}

void* endpoint::context() const noexcept {
  return state_ ? state_->current().context().load() : nullptr;
}

void endpoint::set_context(void* value) const noexcept {
  if (state_) {
    state_->current().context() = value;
  }
}

bool operator==(const endpoint& left, const endpoint& right) noexcept {
  return left.state_ && right.state_ ? &left.state_->current() == &right.state_->current()
                                     : left.state_ == right.state_;
}

} // namespace weft
