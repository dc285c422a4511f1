#include <weft/domain.hpp>
#include <weft/endpoint.hpp>

#include <exception>
#include <numeric>

#include "base/inlining.hpp"
#include "runtime/operations/submit.hpp"

// The public handle, with the sends that take a completion.

namespace weft {
namespace {

using namespace detail;

any_callback erased(completion done) noexcept {
  return done ? any_callback{std::in_place_type<completion>, std::move(done)} : any_callback{};
}

template <class Fill>
result<> send_message(submission wanted, message_id id, const Fill& fill) {
  if (*wanted.caller == nullptr) {
    return fail(errc::closed);
  }
  wanted.header = header_for(operation_kind::message, id, wanted.options);
  wanted.length = wanted.payload_bytes;
  return unless_out_of_memory([&] { return submit(wanted, fill); });
}

void set_paused(endpoint_state& state, bool paused) {
  state.paused = paused;
  if (paused && state.loop().is_current() && !state.owned().ended()) {
    state.owned().protocol().in().hold();
  } else {
    state.actor().send(delivery_changed{});
  }
}

auto copier(const_bytes bytes) {
  return [bytes](mutable_bytes target) { copy_bytes(target.data(), bytes); };
}

} // namespace

[[WEFT_FLATTEN]] result<> endpoint::send(message_id id, std::span<const std::byte> bytes) const {
  return send_message({.caller = &state_, .payload_bytes = bytes.size()}, id, copier(bytes));
}

[[WEFT_FLATTEN]] result<> endpoint::send(message_id id, std::span<const std::byte> bytes,
                                         completion done, const operation_options& options) const {
  const auto whole = scattered{bytes};
  // Without a completion, the caller could never know when it has its bytes back.
  const auto* lent = done ? &whole : nullptr;
  auto any = erased(std::move(done));
  return send_message({.caller = &state_,
                       .payload_bytes = bytes.size(),
                       .options = &options,
                       .done = &any,
                       .lent = lent},
                      id, copier(bytes));
}

result<> endpoint::send_parts(message_id id, std::span<const std::span<const std::byte>> parts,
                              completion done, const operation_options& options) const {
  const auto size = std::accumulate(
      parts.begin(), parts.end(), std::size_t{0},
      [](std::size_t sum, const_bytes part) { return sum + std::min(part.size(), ~sum); });
  const auto gather = [parts](mutable_bytes target) {
    auto* end = target.data();
    for (const auto part : parts) {
      end = copy_bytes(end, part);
    }
  };
  auto any = erased(std::move(done));
  return send_message({.caller = &state_, .payload_bytes = size, .options = &options, .done = &any},
                      id, gather);
}

result<> endpoint::send_packed(message_id id, std::size_t size, const packer& pack, completion done,
                               const operation_options& options) const {
  auto thrown = std::exception_ptr{}; // The packer's own std::bad_alloc passes through too.
  const auto fill = [&](mutable_bytes target) {
    try {
      const auto outside = host_section{};
      pack(target);
    } catch (const std::bad_alloc&) {
      thrown = std::current_exception();
      throw;
    }
  };
  auto any = erased(std::move(done));
  auto sent = send_message({.caller = &state_,
                            .payload_bytes = size,
                            .options = &options,
                            .done = &any,
                            .host_fills = true},
                           id, fill);
  if (thrown) {
    std::rethrow_exception(thrown);
  }
  return sent;
}

result<> endpoint::when_writable(completion done, const operation_options& options) const {
  if (!state_) {
    return fail(errc::closed);
  }
  auto any = erased(std::move(done));
  return unless_out_of_memory([&] {
    return enqueue_wait({.caller = &state_, .options = &options, .done = &any},
                        queued_form::writable_wait);
  });
}

result<> endpoint::bind(const bindings& wanted) const {
  return state_ ? set_up([&] { return state_->current().bound().set(wanted); })
                : fail(errc::closed);
}

credit_levels endpoint::credits() const noexcept {
  return state_ ? state_->current().bound().credits() : credit_levels{};
}

void endpoint::pause_delivery() const {
  if (state_) {
    set_paused(state_->current(), true);
  }
}

void endpoint::resume_delivery() const {
  if (state_) {
    set_paused(state_->current(), false);
  }
}

void endpoint::acknowledge_reset() const {
  if (state_) {
    state_->current().queue().acknowledge_reset(state_);
  }
}

endpoint endpoint::begin_resync() const {
  if (!state_) {
    return {};
  }
  auto passing = state_->handle();
  const auto reset = state_->current().queue().last_reset();
  passing.state_ = persistently([&] { return resync_pass::attach(passing.state_, reset); });
  return passing;
}

result<endpoint> endpoint::hold_open() const {
  if (!state_ || status() == endpoint_status::draining) {
    return fail(state_ ? errc::peer_shutdown : errc::closed);
  }
  return set_up([this] { return state_->held_handle(false); });
}

result<> endpoint::set_timeouts(const endpoint_timeouts& timeouts) const {
  if (!state_) {
    return fail(errc::closed);
  }
  auto& state = state_->current();
  return state.timeouts.set(timeouts).map([&] { state.actor().send(timeouts_changed{}); });
}

void endpoint::drop_link() const {
  if (state_) {
    state_->current().actor().send(link_drop_requested{});
  }
}

void endpoint::close(std::optional<duration> timeout) const {
  // Again if it has merged into another meanwhile, which then missed the request.
  for (const endpoint_state* asked = nullptr; state_ && asked != &state_->current();) {
    auto& state = state_->current();
    state.request_close(timeout.value_or(state.timeouts.get().close), false);
    asked = &state;
  }
}

void endpoint::on_closed(std::function<void(const error&)> handler) const {
  state_ ? state_->on_closed(std::move(handler)) : handler(error{errc::closed});
}

endpoint_info endpoint::info() const {
  return state_ ? state_->current().info() : endpoint_info{.status = endpoint_status::closed};
}

endpoint_status endpoint::status() const noexcept {
  return state_ ? state_->current().status() : endpoint_status::closed;
}

weft::domain endpoint::domain() const {
  return weft::domain{state_->domain().shared_from_this()};
}

std::size_t endpoint::hash() const noexcept {
  return state_ ? state_->hash() : 0;
}

void* endpoint::context() const noexcept {
  return state_ ? state_->current().context.load() : nullptr;
}

void endpoint::set_context(void* value) const noexcept {
  if (state_) {
    state_->current().context = value;
  }
}

bool operator==(const endpoint& left, const endpoint& right) noexcept {
  return left.state_ && right.state_ ? &left.state_->current() == &right.state_->current()
                                     : left.state_ == right.state_;
}

} // namespace weft
