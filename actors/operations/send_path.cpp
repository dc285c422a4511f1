#include "actors/operations/send_path.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

std::uint32_t entry_flags_of(operation_kind kind) noexcept {
  switch (kind) {
    case operation_kind::tagged: return entry_flag::send | entry_flag::tagged;
    case operation_kind::put: return entry_flag::put;
    case operation_kind::get: return entry_flag::get;
    case operation_kind::atomic: return entry_flag::atomic;
    case operation_kind::call: return entry_flag::call;
    default: return entry_flag::send;
  }
}

} // namespace

[[gnu::noinline]] failure refuse(endpoint_state& state) {
  if (state.loop().is_current()) {
    state.counters().back_pressure.add();
  } else {
    state.counters().submitter_back_pressure.fetch_add(1, std::memory_order_relaxed);
  }
  return fail(errc::would_block);
}

void set_limits(endpoint_state& state, operation& op, const operation_options& options) {
  if (!options.timeout && !options.stop.token().stop_possible()) {
    return;
  }
  op.limits = std::make_unique<operation_limits>();
  op.limits->reset_on_gap = options.reset_on_gap;
  if (options.timeout) {
    op.limits->deadline = after(state.loop().events().now(), *options.timeout);
  }
  op.limits->on_stop.emplace(options.stop.token(),
                             [limits = op.limits.get(), endpoint = state.weak_from_this()] {
                               limits->cancelled = true;
                               if (const auto alive = endpoint.lock()) {
                                 alive->current().announce(operation_cancelled{});
                               }
                             });
}

result<> credit_guard::take(endpoint_state& state, const outgoing& frame, operation& op,
                            const operation_options& options) {
  if (frame.payload_bytes > max_message_bytes) {
    return fail(errc::message_too_large, "a message is at most 1 TiB long");
  }
  if (options.inject && frame.is_large()) {
    return fail(errc::message_too_large, "an inject, with its envelope, is shorter than 64 KiB");
  }
  if (options.data && !frame.has_word) {
    return fail(errc::invalid_argument, "only post, send_tagged and put carry remote data");
  }
  const bool has_id = frame.kind == operation_kind::message || frame.kind == operation_kind::call;
  op.id = has_id ? frame.id : message_id{};
  op.kind = frame.kind;
  set_limits(state, op, options);
  if (const auto* bound = state.bound().get(); bound != nullptr && bound->transmit) {
    if (!binding_side::take(bound->transmit, op.report, options)) {
      // Behind a gate that is shut, the credit would never come.
      return enqueue(state, [&](intake& queue) { return queue.has_room(frame.caller); })
          .and_then([&] { return result<>{refuse(state)}; });
    }
    side_ = bound->transmit.get();
    op.report.length = frame.length;
    op.report.flags = entry_flags_of(frame.kind);
  }
  return {};
}

result<> submit_large(endpoint_state& state, frame_header header, const outgoing& frame,
                      const packer& fill, large_source source, operation& op) {
  const bool copied = source.bytes.size() == 0;
  const bool direct = goes_directly(state, op);
  if (direct && !state.conversation().out().can_offer(frame.envelope.size(), copied)) {
    return refuse(state);
  }
  if (copied) {
    // Ask first, so that no copy is made in vain, and make it outside the queue's lock.
    if (auto room =
            direct ? result<>{}
                   : enqueue(state, [&](intake& queue) { return queue.has_room(frame.caller); });
        !room) {
      return room;
    }
    const auto size = frame.payload_bytes;
    // NOLINTNEXTLINE(*-c-arrays)
    const auto copy = std::shared_ptr<std::byte[]>{new (std::nothrow) std::byte[size]};
    if (!copy) {
      return failure{error{errc::message_too_large,
                           "the message could not be copied, so send it with a completion: " +
                               out_of_memory().message(),
                           errc::limit_reached}};
    }
    fill(mutable_bytes{copy.get(), size});
    source = {scattered{const_bytes{copy.get(), size}}, copy};
  }
  if (!direct) {
    return enqueue(state, [&](intake& queue) {
      return queue.push(frame.caller, copied ? no_limit : intake::limit_bytes,
                        [&](submissions& queued) {
                          queued.add_large(header, frame.envelope, std::move(source), op);
                        });
    });
  }
  auto& out = state.conversation().out();
  out.prepare_to_track(op);
  state.expect_deadline(op.deadline());
  out.track(out.offer(header, frame.envelope, std::move(source)), std::move(op));
  notify_link(state);
  return {};
}

} // namespace weft::detail
