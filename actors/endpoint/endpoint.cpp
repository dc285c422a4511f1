#include <weft/endpoint.hpp>

#include <exception>
#include <numeric>

#include "actors/operations/send_path.hpp"

// The public handle, with the sends that take a completion.

namespace weft {
namespace {

using namespace detail;

operation operation_with(completion done) {
  return done ? operation{any_callback{std::in_place_type<completion>, std::move(done)}}
              : operation{};
}

/// `borrowed`, unless empty, is the message and stays valid until `done`.
template <class Fill>
result<> send_any(const caller_handle& handle, message_id id, std::size_t size, const Fill& fill,
                  const_bytes borrowed, completion done, const operation_options& options) {
  if (handle == nullptr) {
    return fail(errc::closed);
  }
  auto op = operation_with(std::move(done));
  return unless_out_of_memory([&] {
    return submit(
        handle->current(), {.caller = handle, .id = id, .payload_bytes = size, .length = size},
        fill, [borrowed] { return scattered{borrowed}; }, op, options);
  });
}

auto copier(const_bytes bytes) {
  return [bytes](mutable_bytes target) { copy_bytes(target.data(), bytes); };
}

[[gnu::noinline]] result<> send_without_completion(const endpoint& to, message_id id,
                                                   const_bytes bytes) {
  return to.send(id, bytes, nullptr);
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

[[gnu::flatten]] result<> endpoint::send(message_id id, std::span<const std::byte> bytes) const {
  // The commonest case, with nothing in it that it does not need.
  if (state_ && state_->is_direct() && bytes.size() < large_message_bytes &&
      state_->bound().get() == nullptr) [[likely]] {
    auto& out = state_->conversation().out();
    std::byte* body = nullptr;
    try {
      body = out.reserve(bytes.size());
    } catch (const std::bad_alloc&) {
      return failure{out_of_memory()};
    }
    if (body == nullptr) {
      return refuse(*state_);
    }
    copy_bytes(body, bytes);
    out.commit({frame_type::message, 0, id, static_cast<std::uint32_t>(bytes.size())},
               bytes.size());
    notify_link(*state_);
    return {};
  }
  return send_without_completion(*this, id, bytes);
}

result<> endpoint::send(message_id id, std::span<const std::byte> bytes, completion done,
                        const operation_options& options) const {
  // Without a completion, the caller could never know when it has its bytes back.
  const auto borrowed = done ? bytes : const_bytes{};
  return send_any(state_, id, bytes.size(), copier(bytes), borrowed, std::move(done), options);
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
  return send_any(state_, id, size, gather, {}, std::move(done), options);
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
  auto sent = send_any(state_, id, size, fill, {}, std::move(done), options);
  if (thrown) {
    std::rethrow_exception(thrown);
  }
  return sent;
}

result<> endpoint::when_writable(completion done, const operation_options& options) const {
  if (!state_) {
    return fail(errc::closed);
  }
  auto op = operation_with(std::move(done));
  return unless_out_of_memory([&] {
    set_limits(*state_, op, options);
    return enqueue(*state_, [&](intake& queue) { return queue.push_writer(state_, op); });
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
    state_->current().queue().acknowledge_reset(state_);
  }
}

endpoint endpoint::begin_resync() const {
  if (!state_) {
    return {};
  }
  auto passing = state_->handle();
  const auto reset = state_->current().queue().last_reset();
  passing.state_ = persistently([&] {
    return caller_handle{state_.get(), resync_pass{state_, reset}};
  });
  return passing;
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
