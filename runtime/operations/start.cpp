#include <weft/pending.hpp>

#include <fmt/core.h>

#include "base/futex.hpp"
#include "base/inlining.hpp"
#include "runtime/matching/message_claim.hpp"
#include "runtime/operations/buffer_parts.hpp"
#include "runtime/operations/submit.hpp"
#include "runtime/session/atomics.hpp"
#include "runtime/session/region_access.hpp"
#include "runtime/shard/blocked_caller.hpp"

// Turns a weft::pending into an operation: the one way in for callbacks, queues, blocking calls and
// coroutines.

namespace weft::detail {
namespace {

constexpr std::uint32_t signal_unraised = 0;
constexpr std::uint32_t signal_awaited = 1;
constexpr std::uint32_t signal_raised = 2;

static_assert(static_cast<int>(opcode::call) == static_cast<int>(operation_kind::call));

/// How an operation is started.
struct start_style {
  when_full if_full = when_full::refuse;
  bool wakes_caller = false;
};

/// Lists the ranges of a put or a get in `operation_header`, and their local memory in `local`.
template <class Part, class Span>
result<std::size_t> list_ranges(const operation_request& wanted,
                                std::optional<std::span<const Part>> batch,
                                operation_header_bytes& operation_header, scattered<Span>& local) {
  if (!batch) [[likely]] {
    local = spans_of(wanted.local);
    operation_header.add(remote_range::of(wanted.region, wanted.offset, local.size()));
    return 1;
  }
  if (batch->size() > max_batch_parts) {
    return fail(
        errc::limit_reached,
        fmt::format("a batch has at most {} parts; a weft::transfer takes more", max_batch_parts));
  }
  for (const auto& part : *batch) {
    if (part.local.size() > ~local.size()) {
      return fail(errc::length_overflow);
    }
    operation_header.add(remote_range::of(part.region, part.offset, part.local.size()));
    local.add(
        part.local); // Not joined: for release 0.1, no chunk may cross from one range to the next.
  }
  return batch->size();
}

result<> describe_atomic(const operation_request& wanted, frame_header& header,
                         operation_header_bytes& operation_header) {
  if (includes(wanted.region.access, rights::nic_atomic)) {
    const auto code = static_cast<atomic_op>(static_cast<std::uint8_t>(wanted.id));
    if (wanted.width != 8 || (code != atomic_op::add && code != compare_swap_op)) {
      return fail(errc::unsupported, "a NIC's atomics are add and compare-and-swap, on 64 bits");
    }
    header.id = static_cast<message_id>(static_cast<std::uint16_t>(wanted.id) | nic_atomic);
  }
  operation_header.add(std::array{wanted.first, wanted.second});
  operation_header.add(remote_range::of(wanted.region, wanted.offset, wanted.width));
  return {};
}

result<> describe_access(const operation_request& wanted, frame_header& header,
                         operation_header_bytes& operation_header, scattered<const_bytes>& payload,
                         scattered<mutable_bytes>& targets) {
  if (wanted.what == opcode::atomic) {
    return describe_atomic(wanted, header, operation_header);
  }
  const auto listed = wanted.what == opcode::put
                          ? list_ranges(wanted, wanted.put_parts, operation_header, payload)
                          : list_ranges(wanted, wanted.get_parts, operation_header, targets);
  return listed.map([&](std::size_t count) { header.id = static_cast<message_id>(count); });
}

[[gnu::noinline]] failure cannot_inject() {
  return fail(errc::invalid_argument, "a get or a call cannot be an inject");
}

/// Describes a message of any kind, and submits it. With `Kind` fixed, the compiler drops from
/// submit() all that only other kinds need.
template <operation_kind Kind>
[[WEFT_FLATTEN, gnu::noinline]] result<> start_message(const operation_request& wanted,
                                                       any_callback& done, start_style style) {
  const auto& options = wanted.options;
  auto header = header_for(Kind, wanted.id, &options);
  auto words = std::array<std::uint64_t, 2>{};
  std::size_t count = 0;
  if (Kind != operation_kind::message && options.data) {
    header.flags |= frame_flag::has_immediate;
    words[count++] = *options.data;
  }
  if (Kind == operation_kind::tagged) {
    words[count++] = wanted.first;
  }
  const auto payload = scattered<const_bytes>{spans_of(wanted.local)};
  if (Kind == operation_kind::message && wanted.what == opcode::lend &&
      payload.size() >= large_message_bytes) {
    header.flags |= frame_flag::lent;
  }
  return submit({&wanted.peer, header, std::as_bytes(std::span{words.data(), count}),
                 payload.size(), payload.size(), style.if_full, &options, &done, &payload, nullptr,
                 &wanted.local.owner, false, style.wakes_caller, wanted.second != 0},
                [&payload](mutable_bytes body) { payload.gather_into(body.data()); });
}

result<> submit_call(const operation_request& wanted, any_callback& done, start_style style,
                     call_counters& counters) {
  // The peer tells a deadline from a past time by the sign of a difference.
  constexpr auto longest_timeout = duration{duration::rep{1} << 61U};
  const auto& options = wanted.options;
  const auto metadata = std::as_bytes(std::span{options.metadata.packed()});
  if (options.inject) {
    return cannot_inject();
  }
  if (metadata.size() > max_metadata_bytes) [[unlikely]] {
    return fail(errc::limit_reached, "a call's metadata is at most 8 KiB long");
  }
  auto header = header_for(operation_kind::call, wanted.id, &options);
  auto operation_header = operation_header_bytes{};
  if (options.timeout && !options.data) {
    header.flags |= frame_flag::has_immediate;
    operation_header.add(clock_reading(
        after(wanted.peer->loop().events().now(), std::min(*options.timeout, longest_timeout))));
  }
  if (!metadata.empty()) [[unlikely]] {
    header.flags |= frame_flag::has_metadata;
    operation_header.add_metadata(metadata);
  }
  const auto payload = scattered<const_bytes>{spans_of(wanted.local)};
  return submit({&wanted.peer, header, operation_header.bytes(), payload.size(), payload.size(),
                 style.if_full, &options, &done, &payload, nullptr, &wanted.local.owner, false,
                 style.wakes_caller, false, &counters},
                [&payload](mutable_bytes body) { payload.gather_into(body.data()); });
}

[[WEFT_FLATTEN, gnu::noinline]] result<> start_call(const operation_request& wanted,
                                                    any_callback& done, start_style style) {
  auto& state = wanted.peer->current();
  auto& methods = state.node().metrics->methods();
  auto& method = methods.find(wanted.id);
  if (wanted.options.method_name != nullptr && !method.is_named) [[unlikely]] {
    methods.name(method, wanted.options.method_name);
  }
  auto& counters = method.by_shard[state.shard().index].made;
  auto started = submit_call(wanted, done, style, counters);
  if (!started) [[unlikely]] {
    ++(started.error().code() == errc::would_block ? counters.without_room : counters.refused);
  }
  return started;
}

/// The same for a put, a get or an atomic.
[[WEFT_FLATTEN, gnu::noinline]] result<> start_access(const operation_request& wanted,
                                                      any_callback& done, start_style style) {
  const auto& options = wanted.options;
  auto header = header_for(static_cast<operation_kind>(wanted.what), wanted.id, &options);
  auto operation_header = operation_header_bytes{};
  auto payload = scattered<const_bytes>{};
  auto targets = scattered<mutable_bytes>{};
  if (wanted.what == opcode::put && options.data) {
    header.flags |= frame_flag::has_immediate;
    operation_header.add(*options.data);
  }
  if (auto listed = describe_access(wanted, header, operation_header, payload, targets); !listed) {
    return listed;
  }
  if (options.inject && wanted.what == opcode::get) {
    return cannot_inject();
  }
  return submit({&wanted.peer, header, operation_header.bytes(), payload.size(),
                 payload.size() + targets.size() + wanted.width, style.if_full, &options, &done,
                 &payload, wanted.what == opcode::get ? &targets : nullptr, &wanted.local.owner,
                 false, style.wakes_caller, wanted.what == opcode::put && wanted.second != 0},
                [&payload](mutable_bytes body) { payload.gather_into(body.data()); });
}

/// The send backlog lists a transfer's ranges, so its operation header has none.
[[gnu::noinline]] result<> start_transfer(const operation_request& wanted, any_callback& done,
                                          start_style style) {
  const auto& options = wanted.options;
  const auto& run = *static_cast<const transfer_run*>(wanted.local.owner.get());
  if (!run.plan || options.inject) {
    return fail(errc::invalid_argument,
                run.plan ? "a transfer cannot be an inject" : "the transfer has been moved from");
  }
  if (run.notification.size() >= large_message_bytes) {
    return fail(errc::message_too_large, "a transfer's notification is shorter than 64 KiB");
  }
  const bool is_put = run.plan->kind == operation_kind::put;
  auto header = header_for(run.plan->kind, {}, &options);
  header.flags |= frame_flag::transfer;
  auto operation_header = const_bytes{};
  if (is_put && options.data) {
    header.flags |= frame_flag::has_immediate;
    operation_header = bytes_of(*options.data);
  }
  auto targets = run.plan->local;
  const auto payload = is_put ? scattered<const_bytes>{targets} : scattered<const_bytes>{};
  const auto described = submission{&wanted.peer,
                                    header,
                                    operation_header,
                                    payload.size(),
                                    targets.size(),
                                    style.if_full,
                                    &options,
                                    &done,
                                    &payload,
                                    is_put ? nullptr : &targets,
                                    &wanted.local.owner,
                                    false,
                                    style.wakes_caller};
  return check_options(described).and_then([&] {
    return enqueue(described, [&payload](mutable_bytes body) { payload.gather_into(body.data()); });
  });
}

[[gnu::noinline]] failure nobody_to_tell() {
  return fail(errc::invalid_argument,
              "a receive needs a callback, or a queue or counter that is bound for receives");
}

[[WEFT_FLATTEN, gnu::noinline]] result<> start_receive(const operation_request& wanted,
                                                       any_callback& done, start_style style) {
  auto* source = wanted.peer ? &wanted.peer->current() : nullptr;
  auto& domain = source != nullptr ? source->domain() : *wanted.home;
  const auto* claimed = wanted.what == opcode::receive_claimed
                            ? static_cast<const claimed_target*>(wanted.local.owner.get())
                            : nullptr;
  const bool tagged =
      claimed != nullptr ? claimed->message->is_tagged() : wanted.what == opcode::receive_tagged;
  const auto* bound = (source != nullptr ? source->bound() : domain.bound()).get();
  const bool is_bound = bound != nullptr && bound->receive;
  if (!is_bound && done.index() == 0) {
    return nobody_to_tell();
  }
  auto ticket = report_ticket{.flags = entry_flag::receive | (tagged ? entry_flag::tagged : 0)};
  const auto credit = credit_guard{ticket};
  if (is_bound &&
      !binding_side::take(bound->receive, ticket, report_request::of(&wanted.options))) {
    return fail(errc::would_block);
  }
  const auto request =
      receive_request{{{match_key::any_source, tagged, wanted.first}, wanted.second},
                      spans_of(wanted.local),
                      std::get_if<callback<receipt>>(&done),
                      &ticket,
                      claimed != nullptr ? &claimed->owner : &wanted.local.owner,
                      &wanted.options,
                      style.wakes_caller};
  return claimed != nullptr ? claimed->message->receive(receive_request{request})
                            : domain.receives().add_receive(request, source);
}

/// Adds a revocation's entry once the queue has a place. The revocation itself never waits for one.
void report_revocation(const std::shared_ptr<node_context>& node,
                       const std::shared_ptr<binding_side>& side, std::uint64_t context,
                       std::uint64_t waiter) {
  const auto again = [=] {
    node->shards.front().loop->post([=] { report_revocation(node, side, context, waiter); });
  };
  if (side->take_place_or_wait(waiter, again)) {
    auto entry = full_entry{};
    entry.context = context;
    entry.flags = entry_flag::revoke;
    side->add_entry(0, std::move(entry));
    side->count(true);
  }
}

[[gnu::noinline]] result<> start_revocation(const operation_request& wanted,
                                            const any_callback& done) {
  const auto whole = critical_section{};
  const auto& node = wanted.home->shared_node();
  const auto* side = wanted.peer ? wanted.peer->current().bound().transmit() : nullptr;
  side = side != nullptr ? side : wanted.home->bound().transmit();
  auto tell = completion{};
  if (const auto* callback = std::get_if<completion>(&done)) {
    tell = *callback;
  } else if (side != nullptr) {
    // Endpoints name themselves as waiters from zero up.
    tell = [node, held = *side, context = wanted.options.context,
            waiter = ~node->revocations_reported++](const result<>& /*success*/) {
      report_revocation(node, held, context, waiter);
    };
  }
  return revoke(wanted.home, wanted.first, tell);
}

[[WEFT_FLATTEN]] result<> dispatch(const operation_request& wanted, any_callback& done,
                                   start_style style) {
  if (!wanted.peer && !wanted.home) {
    return fail(errc::closed);
  }
  return unless_out_of_memory([&] {
    switch (wanted.what) {
      case opcode::message:
      case opcode::lend: return start_message<operation_kind::message>(wanted, done, style);
      case opcode::post: return start_message<operation_kind::posted>(wanted, done, style);
      case opcode::tagged: return start_message<operation_kind::tagged>(wanted, done, style);
      case opcode::call: return start_call(wanted, done, style);
      case opcode::receive:
      case opcode::receive_tagged:
      case opcode::receive_claimed: return start_receive(wanted, done, style);
      case opcode::transfer: return start_transfer(wanted, done, style);
      case opcode::revoke: return start_revocation(wanted, done);
      case opcode::flush:
        return enqueue_wait({.caller = &wanted.peer,
                             .style = style.if_full,
                             .options = &wanted.options,
                             .done = &done,
                             .wakes_caller = style.wakes_caller},
                            queued_form::flush);
      default: return start_access(wanted, done, style);
    }
  });
}

} // namespace

result<> start(const operation_request& wanted, any_callback& done) {
  return dispatch(wanted, done, {});
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it has to outlive a resumed awaiter.
result<> start_patiently(operation_request wanted, any_callback done) {
  return dispatch(wanted, done, {when_full::wait});
}

result<> start_and_wait(const operation_request& wanted, any_callback& done,
                        completion_signal& ended) {
  if (!wanted.peer && !wanted.home) {
    return fail(errc::closed);
  }
  const auto& node = wanted.peer ? wanted.peer->node() : wanted.home->node();
  if (auto allowed = node.check_may_block(); !allowed) {
    return allowed;
  }
  const auto& shard = wanted.peer ? wanted.peer->current().shard() : node.callers_shard();
  auto caller = blocked_caller{*shard.driver};
  auto started = dispatch(wanted, done, {when_full::wait, true});
  if (started) {
    // Acquire: pairs with signal_completion().
    caller.turn_until(
        [&ended] { return ended.state.load(std::memory_order_acquire) == signal_raised; });
    if (auto state = ended.state.load();
        state == signal_unraised && ended.state.compare_exchange_strong(state, signal_awaited)) {
      caller.sleep_while(ended.state, signal_awaited);
    }
  }
  return started;
}

void signal_completion(completion_signal& ended) noexcept {
  auto* word = &ended.state;
  if (word->exchange(signal_raised) == signal_awaited) {
    futex_wake(word);
  }
}

} // namespace weft::detail
