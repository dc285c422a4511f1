#pragma once

#include <limits>

#include "actors/endpoint/endpoint_state.hpp"
#include "actors/endpoint/link_driver.hpp"
#include "base/exhaustion.hpp"

// How an operation gets into its session: straight into the log on the endpoint's shard, and
// through the endpoint's queue from anywhere else. After an error, `op` is as it was.

namespace weft::detail {

/// Runs a public call that starts an operation. Such a call allocates all that it needs before it
/// changes anything, so if memory runs out, that operation is refused and nothing else is harmed.
template <class Start>
[[nodiscard]] result<> unless_out_of_memory(const Start& start) {
  try {
    const auto may_fail = fallible_section{};
    return start();
  } catch (const std::bad_alloc&) {
    return failure{out_of_memory()};
  }
}

/// Counts the refusal, and gives `would_block`.
[[nodiscard]] failure refuse(endpoint_state& state);

/// Gives `op` its deadline and cancellation, if it has any.
void set_limits(endpoint_state& state, operation& op, const operation_options& options);

inline void notify_link(endpoint_state& state) {
  if (auto* driver = state.driver()) {
    driver->sent();
  }
}

/// Runs `push` on the queue of the endpoint that `state` now is, and announces a new batch.
template <class Push>
[[nodiscard]] result<> enqueue(endpoint_state& state, const Push& push) {
  while (true) {
    auto& current = state.current();
    const auto admitted = push(current.queue());
    if (!admitted) {
      return admitted.error().code() == errc::would_block ? refuse(current)
                                                          : failure{admitted.error()};
    }
    if (*admitted == intake::admission::first) {
      current.announce(work_submitted{});
    }
    if (*admitted != intake::admission::moved) {
      return {};
    }
  }
}

/// An operation's frame, apart from its payload.
struct outgoing {
  const caller_handle& caller; // NOLINT(*-avoid-const-or-ref-data-members)
  operation_kind kind = operation_kind::message;
  message_id id{};
  const_bytes envelope{};
  bool has_word = false;
  std::size_t payload_bytes = 0;
  std::size_t length = 0; ///< For its entry.

  [[nodiscard]] bool is_large() const noexcept {
    return payload_bytes >= large_message_bytes - envelope.size();
  }
};

/// Holds an operation's credit until the operation is accepted.
class credit_guard {
public:
  /// Also gives `op` the rest of what `options` ask for.
  [[nodiscard]] result<> take(endpoint_state& state, const outgoing& frame, operation& op,
                              const operation_options& options);

  credit_guard() noexcept = default;
  credit_guard(const credit_guard&) = delete;
  credit_guard& operator=(const credit_guard&) = delete;

  ~credit_guard() {
    if (side_ != nullptr) {
      side_->give_back();
    }
  }

  void keep() noexcept { side_ = nullptr; }

private:
  binding_side* side_ = nullptr;
};

/// One that is overdue from the start goes through the queue, where it ends as `not_sent`.
[[nodiscard]] inline bool goes_directly(endpoint_state& state, const operation& op) {
  return state.is_direct() && (!op.limits || op.overdue(state.loop().events().now()) == errc::none);
}

template <class Fill>
[[nodiscard]] result<> submit_small(endpoint_state& state, frame_header header,
                                    const outgoing& frame, const Fill& fill, operation& op) {
  header.size = static_cast<std::uint32_t>(frame.envelope.size() + frame.payload_bytes);
  header.flags |= op.tracked() && !is_request(op.kind) ? frame_flag::confirm : std::uint8_t{0};
  const auto write = [&](std::byte* body) {
    fill(mutable_bytes{copy_bytes(body, frame.envelope), frame.payload_bytes});
  };
  if (!goes_directly(state, op) || is_nic_atomic(header)) {
    return enqueue(state, [&](intake& queue) {
      return queue.push(frame.caller, intake::limit_bytes,
                        [&](submissions& queued) { queued.add_small(header, write, op); });
    });
  }
  auto& out = state.conversation().out();
  auto* body = !op.tracked() || out.can_track() ? out.reserve(header.size) : nullptr;
  if (body == nullptr) {
    return refuse(state);
  }
  out.prepare_to_track(op);
  write(body);
  const auto place = out.commit(header, frame.payload_bytes);
  // It goes first, so that the books are kept while it is on its way, unless a NIC may need them.
  const bool books_first =
      frame.kind == operation_kind::get || frame.kind == operation_kind::atomic;
  if (!books_first) {
    notify_link(state);
  }
  state.expect_deadline(op.deadline());
  out.track(place, std::move(op));
  if (books_first) {
    notify_link(state);
  }
  return {};
}

/// With `source` empty, `fill` makes a copy to send from.
[[nodiscard]] result<> submit_large(endpoint_state& state, frame_header header,
                                    const outgoing& frame, const packer& fill, large_source source,
                                    operation& op);

/// `fill` writes the payload. For a large one, `borrow` may give its bytes in place instead.
template <class Fill, class Borrow>
[[nodiscard]] result<> submit(endpoint_state& state, const outgoing& frame, const Fill& fill,
                              const Borrow& borrow, operation& op,
                              const operation_options& options) {
  auto credit = credit_guard{};
  auto accepted = credit.take(state, frame, op, options);
  if (accepted) {
    const auto flags = flags_of(frame.kind) | (options.fence ? frame_flag::fenced : 0) |
                       (frame.has_word ? frame_flag::has_word : 0);
    const auto header =
        frame_header{frame_type::message, static_cast<std::uint8_t>(flags), frame.id};
    accepted = frame.is_large()
                   ? submit_large(state, header, frame, std::cref(fill), {borrow()}, op)
                   : submit_small(state, header, frame, fill, op);
  }
  if (accepted) {
    credit.keep();
  }
  return accepted;
}

} // namespace weft::detail
