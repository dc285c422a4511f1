#include <weft/pending.hpp>

#include <fmt/core.h>

#include "actors/operations/atomics.hpp"
#include "actors/operations/region_access.hpp"
#include "actors/operations/submit.hpp"
#include "base/futex.hpp"

// Turns an order into an operation: the one mechanism under callbacks, queues, blocking calls and
// coroutines.

namespace weft::detail {
namespace {

using verb = order::verb;

constexpr std::uint32_t signal_unraised = 0;
constexpr std::uint32_t signal_awaited = 1;
constexpr std::uint32_t signal_raised = 2;

static_assert(static_cast<int>(verb::call) == static_cast<int>(operation_kind::call));

mutable_bytes writable(const_bytes bytes) noexcept {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()}; // It was mutable in the API.
}

/// Lists the ranges of a put or a get in `envelope`, and their local memory in `local`.
template <class Part, class Span>
result<std::size_t> list_ranges(const Part& only, std::optional<std::span<const Part>> batch,
                                envelope_bytes& envelope, scattered<Span>& local) {
  const auto parts = batch.value_or(std::span{&only, 1});
  if (parts.size() > max_batch_parts) {
    return fail(errc::limit_reached, fmt::format("a batch has at most {} parts", max_batch_parts));
  }
  for (const auto& part : parts) {
    if (part.local.size() > ~local.size()) {
      return fail(errc::length_overflow);
    }
    envelope.add(remote_range::of(part.region, part.offset, part.local.size()));
    local.add(part.local);
  }
  return parts.size();
}

result<> describe_atomic(const order& wanted, frame_header& header, envelope_bytes& envelope) {
  if (includes(wanted.region.access, rights::nic_atomic)) {
    const auto code = static_cast<atomic_op>(static_cast<std::uint8_t>(wanted.id));
    if (wanted.width != 8 || (code != atomic_op::add && code != compare_swap_op)) {
      return fail(errc::unsupported, "a NIC's atomics are add and compare-and-swap, on 64 bits");
    }
    header.id = static_cast<message_id>(static_cast<std::uint16_t>(wanted.id) | nic_atomic);
  }
  envelope.add(std::array{wanted.first, wanted.second});
  envelope.add(remote_range::of(wanted.region, wanted.offset, wanted.width));
  return {};
}

[[gnu::noinline]] result<> describe_access(const order& wanted, frame_header& header,
                                           envelope_bytes& envelope,
                                           scattered<const_bytes>& payload,
                                           scattered<mutable_bytes>& targets) {
  if (wanted.what == verb::atomic) {
    return describe_atomic(wanted, header, envelope);
  }
  const auto bytes = wanted.local.bytes;
  const auto listed = wanted.what == verb::put
                          ? list_ranges(put_part{bytes, wanted.region, wanted.offset},
                                        wanted.put_parts, envelope, payload)
                          : list_ranges(get_part{writable(bytes), wanted.region, wanted.offset},
                                        wanted.get_parts, envelope, targets);
  return listed.map([&](std::size_t count) { header.id = static_cast<message_id>(count); });
}

/// Describes an operation on a peer, and submits it.
[[gnu::flatten]] result<> start_on_peer(const order& wanted, any_callback& done, when_full style) {
  const auto& options = wanted.options;
  const auto bytes = wanted.local.bytes;
  auto header = header_for(static_cast<operation_kind>(wanted.what), wanted.id, &options);
  auto envelope = envelope_bytes{};
  auto payload = scattered<const_bytes>{};
  auto targets = scattered<mutable_bytes>{};
  if (wanted.what == verb::call && options.timeout && !options.data) {
    header.flags |= frame_flag::has_word;
    envelope.add(std::max(*options.timeout, duration{}).count());
  } else if (wanted.what >= verb::post && wanted.what <= verb::put && options.data) {
    header.flags |= frame_flag::has_word;
    envelope.add(*options.data);
  }
  if (wanted.what >= verb::put && wanted.what <= verb::atomic) {
    if (auto listed = describe_access(wanted, header, envelope, payload, targets); !listed) {
      return listed;
    }
  } else {
    if (wanted.what == verb::tagged) {
      envelope.add(wanted.first);
    }
    payload.add(bytes);
  }
  if (options.inject && (wanted.what == verb::get || wanted.what == verb::call)) {
    return fail(errc::invalid_argument, "a get or a call cannot be an inject");
  }
  return submit({&wanted.peer, header, envelope.bytes(), payload.size(),
                 payload.size() + targets.size() + wanted.width, style, &options, &done, &payload,
                 wanted.what == verb::get ? &targets : nullptr, &wanted.local.owner},
                [&payload](mutable_bytes body) { payload.gather_into(body.data()); });
}

result<> start_receive(const order& wanted, any_callback& done) {
  auto* source = wanted.peer ? &wanted.peer->current() : nullptr;
  auto& home = source != nullptr ? source->home() : *wanted.home;
  const auto& shards = home.node().shards;
  const auto* here = source != nullptr ? &shards[source->shard()] : home.node().current_shard();
  const bool tagged = wanted.what == verb::receive_tagged;

  const auto* bound = (source != nullptr ? source->bound() : home.bound()).get();
  auto* side = bound != nullptr ? bound->receive.get() : nullptr;
  if (side == nullptr && done.index() == 0) {
    return fail(errc::invalid_argument,
                "a receive needs a callback, or a queue or counter that is bound for receives");
  }
  const auto receive = std::make_shared<posted_receive>();
  auto& op = receive->op;
  if (side != nullptr &&
      !binding_side::take(bound->receive, op.report, report_request::of(&wanted.options))) {
    return fail(errc::would_block);
  }
  op.report.flags = entry_flag::receive | (tagged ? entry_flag::tagged : 0);
  op.keep = wanted.local.owner;
  receive->pattern = {{match_key::any_source, tagged, wanted.first}, wanted.second};
  receive->buffer = writable(wanted.local.bytes);
  receive->home = here != nullptr ? here : &shards.front();
  op.done = std::move(done);
  auto posted = home.receives().post(receive, source, wanted.options);
  if (!posted) {
    done = std::move(op.done);
    if (side != nullptr) {
      side->give_back();
    }
  }
  return posted;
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
    side->add_entry(std::move(entry));
    side->count(true);
  }
}

result<> start_revocation(const order& wanted, const any_callback& done) {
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
  return revoke(*wanted.home, wanted.first, tell);
}

result<> dispatch(const order& wanted, any_callback& done, when_full style) {
  if (!wanted.peer && !wanted.home) {
    return fail(errc::closed);
  }
  return unless_out_of_memory([&] {
    switch (wanted.what) {
      case verb::receive:
      case verb::receive_tagged: return start_receive(wanted, done);
      case verb::revoke: return start_revocation(wanted, done);
      case verb::flush:
        return enqueue_wait(
            {.caller = &wanted.peer, .style = style, .options = &wanted.options, .done = &done},
            queued_form::flush);
      default: return start_on_peer(wanted, done, style);
    }
  });
}

} // namespace

result<> start(const order& wanted, any_callback& done) {
  return dispatch(wanted, done, when_full::refuse);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is released.
result<> start_patiently(order wanted, any_callback done) {
  return dispatch(wanted, done, when_full::wait);
}

result<> start_and_wait(const order& wanted, any_callback& done, completion_signal& ended) {
  auto started =
      check_may_block(wanted).and_then([&] { return dispatch(wanted, done, when_full::wait); });
  if (auto state = signal_unraised;
      started && ended.state.compare_exchange_strong(state, signal_awaited)) {
    while (ended.state != signal_raised) {
      futex_wait(ended.state, signal_awaited);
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

result<> check_may_block(const order& wanted) {
  if (!wanted.peer && !wanted.home) {
    return fail(errc::closed);
  }
  return (wanted.peer ? wanted.peer->node() : wanted.home->node()).check_may_block();
}

} // namespace weft::detail
