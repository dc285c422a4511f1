#pragma once

#include "base/exhaustion.hpp"
#include "runtime/session/link_driver.hpp"
#include "runtime/session/session_state.hpp"

// The one way into a session, for every operation, thread and style. If nothing is queued, there is
// room and the caller owns the shard, the frame is written at once. Otherwise the operation takes
// its place in the endpoint's queue, or is refused.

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

/// An operation as its caller describes it. What it points to is moved from only if it is accepted,
/// and each pointer may be null.
struct submission {
  [[nodiscard]] bool is_large() const noexcept {
    return payload_bytes >= large_message_bytes - operation_header.size();
  }

  [[nodiscard]] bool ends_when_logged() const noexcept { return until_buffer_free && !is_large(); }
  [[nodiscard]] bool has_limits() const noexcept {
    return options != nullptr && (options->timeout || options->stop.token().stop_possible());
  }

  [[nodiscard]] bool fails_fast() const noexcept {
    return options != nullptr && options->fail_fast;
  }

  const caller_handle* caller = nullptr; ///< Never null, nor empty.
  frame_header header{frame_type::message};
  const_bytes operation_header{};
  std::size_t payload_bytes = 0;
  std::size_t length = 0; ///< For its entry in a completion queue.
  when_full style = when_full::refuse;
  const operation_options* options = nullptr;
  any_callback* done = nullptr;
  const scattered<const_bytes>* lent = nullptr; ///< The payload, if it lasts until the completion.
  scattered<mutable_bytes>* targets = nullptr;  ///< Of a get.
  const std::shared_ptr<void>* owner = nullptr; ///< Of `lent` or `targets`.
  bool host_fills = false;   ///< The host's code writes the payload, so no lock may be held then.
  bool wakes_caller = false; ///< These two are as in `operation`.
  bool until_buffer_free = false;
  call_counters* calls = nullptr; ///< For a call.
};

[[nodiscard]] inline frame_header header_for(operation_kind kind, message_id id,
                                             const operation_options* options) noexcept {
  const bool fenced = options != nullptr && options->fence;
  return {frame_type::message,
          static_cast<std::uint8_t>(flags_of(kind) | (fenced ? frame_flag::fenced : 0)), id};
}

inline void notify_link(session_state& state, bool is_large = false) {
  if (auto* driver = state.driver()) {
    is_large ? driver->sent_large() : driver->sent();
  }
}

/// Counts an operation that found no room, and gives `would_block`.
[[nodiscard]] failure refuse(endpoint_state& state);

/// Makes the deadline and cancellation that `options` ask for.
[[nodiscard]] std::unique_ptr<operation_limits> make_limits(endpoint_state& state,
                                                            const operation_options& options);

/// Why the options do not suit the operation, or do not let it wait for the endpoint as that is.
[[nodiscard]] result<> check_options(const submission& wanted);

/// For an operation that submit() could not write at once, and for a transfer, which is several
/// frames.
[[nodiscard]] result<> enqueue(const submission& wanted, const packer& fill);

/// Queues a flush, or a wait for room.
[[nodiscard]] result<> enqueue_wait(const submission& wanted, queued_form form);

/// Holds an operation's credit, and gives it back unless the operation takes it.
class credit_guard {
public:
  explicit credit_guard(report_ticket& ticket) noexcept : ticket_{&ticket} {}
  credit_guard(const credit_guard&) = delete;
  credit_guard& operator=(const credit_guard&) = delete;

  ~credit_guard() {
    if (ticket_->side) {
      ticket_->side->give_back();
    }
  }

private:
  report_ticket* ticket_;
};

/// `op` has no callback yet. Out of line, since it has a case for each kind.
void take_callback(operation& op, any_callback& done) noexcept;

/// Gives `op` all of `wanted` that it has to keep, but for its limits and its credit.
inline void describe(operation& op, const submission& wanted) noexcept {
  const auto kind = op.kind = wanted.header.kind();
  op.id = reported_id(wanted.header);
  op.report.length = wanted.length;
  op.wakes_caller = wanted.wakes_caller;
  op.ends_when_logged = wanted.ends_when_logged();
  op.is_transfer = is_transfer(wanted.header);
  op.fails_fast = wanted.fails_fast();
  op.is_long_lived = wanted.calls != nullptr && wanted.options->long_lived;
  if (wanted.done != nullptr) {
    take_callback(op, *wanted.done);
  }
  if (wanted.targets != nullptr) {
    op.targets = std::move(*wanted.targets);
  }
  if (wanted.owner != nullptr &&
      (wanted.is_large() || kind == operation_kind::get || op.is_transfer)) {
    op.keep = *wanted.owner;
  }
}

/// Whether anything has to be kept of it, even without a credit.
[[nodiscard]] inline bool needs_tracking(const submission& wanted) noexcept {
  return is_request(wanted.header.kind()) || is_transfer(wanted.header) || wanted.has_limits() ||
         wanted.fails_fast() || (wanted.done != nullptr && wanted.done->index() != 0) ||
         (wanted.owner != nullptr && *wanted.owner && wanted.is_large());
}

/// Whether it is a call that the send backlog has to rewrite for an older peer.
[[nodiscard]] inline bool is_too_new(endpoint_state& state, frame_header header) noexcept {
  return header.kind() == operation_kind::call &&
         (((header.flags & frame_flag::has_immediate) != 0 &&
           !state.owned().protocol().has(feature::deadlines)) ||
          ((header.flags & frame_flag::has_metadata) != 0 &&
           !state.owned().protocol().has(feature::call_metadata)));
}

/// One that is overdue from the start goes through the queue, where it ends as `not_sent`. So does
/// a NIC's atomic or a fenced operation that may have to wait here for earlier operations.
[[nodiscard]] inline bool may_write_now(endpoint_state& state, const submission& wanted) {
  return state.queue().is_clear() && !is_nic_atomic(wanted.header) &&
         !is_too_new(state, wanted.header) &&
         (!is_fenced(wanted.header) || !state.owned().direct_gets().is_reading()) &&
         (!wanted.has_limits() || (wanted.options->timeout.value_or(duration::max()) > duration{} &&
                                   !wanted.options->stop.token().stop_requested()));
}

/// Takes a credit, has `write(out, tracked)` log the frame, and keeps the books. False, with
/// nothing changed, if there is no credit or room.
template <class Write>
[[nodiscard]] bool write_now(endpoint_state& state, const submission& wanted, const Write& write) {
  auto ticket = report_ticket{};
  const auto credit = credit_guard{ticket};
  const auto* side = state.bound().transmit();
  if (side != nullptr && !binding_side::take(*side, ticket, report_request::of(wanted.options))) {
    return false;
  }
  auto& owned = state.owned();
  auto& out = owned.protocol().out();
  const bool tracked = side != nullptr || needs_tracking(wanted);
  const bool ends_now = tracked && wanted.ends_when_logged();
  if (ends_now) {
    owned.host().prepare_to_release();
  }
  auto limits = wanted.has_limits() && !ends_now ? make_limits(state, *wanted.options) : nullptr;
  const auto timing =
      wanted.calls != nullptr
          ? wanted.calls->begin(state.loop().now(), [&] { return state.loop().events().now(); })
          : call_timing{};
  const auto place = !ends_now || out.can_track() ? write(out, tracked && !ends_now) : std::nullopt;
  if (!place) {
    return false;
  }
  // The frame leaves first, which takes the bookkeeping off the round trip. But a NIC that carries
  // an operation out by itself needs the books.
  const auto kind = wanted.header.kind();
  const bool books_first =
      wanted.is_large() || kind == operation_kind::get || kind == operation_kind::atomic;
  if (!books_first) {
    notify_link(owned);
  }
  if (tracked) {
    auto& op = ends_now ? owned.host().release() : out.track(*place, kind);
    op.report = std::move(ticket);
    op.timing = timing;
    describe(op, wanted);
    if (limits) {
      op.limits = std::move(limits);
      owned.expect_deadline(op.deadline());
    }
  }
  if (books_first) {
    notify_link(owned, wanted.is_large());
  }
  return true;
}

/// For a large operation that may be written now. False as write_now() is.
[[nodiscard]] result<bool> request_rendezvous_now(endpoint_state& state, const submission& wanted,
                                                  const packer& fill);

/// For a get that may be written now. False if it is not from mapped regions, or there is no room.
[[nodiscard]] bool read_mapped_now(endpoint_state& state, const submission& wanted);

/// Starts an operation. `fill` writes its payload, if that has to be copied.
template <class Fill>
[[nodiscard]] result<> submit(const submission& wanted, const Fill& fill) {
  // Functions that are not inlined get copies, so that the originals can stay in registers.
  if (wanted.payload_bytes > max_message_bytes ||
      (wanted.options != nullptr &&
       (wanted.options->inject || wanted.options->data || wanted.options->fail_fast))) {
    if (auto checked = check_options(submission{wanted}); !checked) {
      return checked;
    }
  }
  auto& state = (*wanted.caller)->current();
  if (const auto owned = shard_owner::scope{state.loop().owner()};
      owned && may_write_now(state, wanted)) [[likely]] {
    const auto write_small = [&](outbound& out, bool tracked) {
      return out.write(wanted.header, wanted.operation_header, tracked, wanted.payload_bytes, fill);
    };
    if (wanted.targets != nullptr && state.owned().protocol().mapper() != nullptr &&
        read_mapped_now(state, submission{wanted})) {
      return {};
    }
    if (!wanted.is_large()) [[likely]] {
      if (write_now(state, wanted, write_small)) {
        return {};
      }
    } else if (const auto requested = request_rendezvous_now(state, submission{wanted}, Fill{fill});
               requested != false) {
      return requested.map([](bool /*true*/) {});
    }
    if (wanted.style == when_full::refuse) {
      return refuse(state);
    }
  }
  return enqueue(submission{wanted}, Fill{fill});
}

} // namespace weft::detail
