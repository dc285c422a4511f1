#include <weft/pending.hpp>

#include <fmt/core.h>

#include "actors/operations/atomics.hpp"
#include "actors/operations/region_access.hpp"
#include "actors/operations/send_path.hpp"

// Turns an order into an operation: the one mechanism under callbacks, queues, blocking calls and
// coroutines.

namespace weft::detail {
namespace {

using verb = order::verb;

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

result<> describe_atomic(const order& wanted, outgoing& frame, envelope_bytes& envelope) {
  if (includes(wanted.region.access, rights::nic_atomic)) {
    const auto code = static_cast<atomic_op>(static_cast<std::uint8_t>(wanted.id));
    if (wanted.width != 8 || (code != atomic_op::add && code != compare_swap_op)) {
      return fail(errc::unsupported, "a NIC's atomics are add and compare-and-swap, on 64 bits");
    }
    frame.id = static_cast<message_id>(static_cast<std::uint16_t>(wanted.id) | nic_atomic);
  }
  envelope.add(std::array{wanted.first, wanted.second});
  envelope.add(remote_range::of(wanted.region, wanted.offset, wanted.width));
  return {};
}

result<> start_on_peer(endpoint_state& state, const order& wanted, operation& op) {
  const auto& options = wanted.options;
  const auto bytes = wanted.local.bytes;
  auto frame = outgoing{wanted.peer, static_cast<operation_kind>(wanted.what), wanted.id};
  auto envelope = envelope_bytes{};
  auto payload = scattered<const_bytes>{};
  auto listed = result<std::size_t>{};
  if (wanted.what == verb::call && options.timeout && !options.data) {
    frame.has_word = true;
    envelope.add(std::max(*options.timeout, duration{}).count());
  } else if (wanted.what >= verb::post && wanted.what <= verb::put && options.data) {
    frame.has_word = true;
    envelope.add(*options.data);
  }
  if (wanted.what == verb::put) {
    listed = list_ranges(put_part{bytes, wanted.region, wanted.offset}, wanted.put_parts, envelope,
                         payload);
  } else if (wanted.what == verb::get) {
    listed = list_ranges(get_part{writable(bytes), wanted.region, wanted.offset}, wanted.get_parts,
                         envelope, op.targets);
  } else if (wanted.what == verb::atomic) {
    listed = describe_atomic(wanted, frame, envelope).map([] { return std::size_t{0}; });
  } else {
    if (wanted.what == verb::tagged) {
      envelope.add(wanted.first);
    }
    payload.add(bytes);
  }
  if (!listed) {
    return failure{listed.error()};
  }
  if (options.inject && (wanted.what == verb::get || wanted.what == verb::call)) {
    return fail(errc::invalid_argument, "a get or a call cannot be an inject");
  }
  frame.id = *listed != 0 ? static_cast<message_id>(*listed) : frame.id;
  frame.envelope = envelope.bytes();
  frame.payload_bytes = payload.size();
  frame.length = payload.size() + op.targets.size() + wanted.width;
  op.keep = frame.is_large() || wanted.what == verb::get ? wanted.local.owner : nullptr;
  return submit(
      state, frame, [&](mutable_bytes body) { payload.gather_into(body.data()); },
      [&] { return payload; }, op, options);
}

result<> start_receive(const order& wanted, operation& op) {
  auto* source = wanted.peer ? &wanted.peer->current() : nullptr;
  auto& home = source != nullptr ? source->home() : *wanted.home;
  const auto& shards = home.node().shards;
  const auto* here = source != nullptr ? &shards[source->shard()] : home.node().current_shard();
  const bool tagged = wanted.what == verb::receive_tagged;

  const auto* bound = (source != nullptr ? source->bound() : home.bound()).get();
  auto* side = bound != nullptr ? bound->receive.get() : nullptr;
  if (side == nullptr && !op.awaited()) {
    return fail(errc::invalid_argument,
                "a receive needs a callback, or a queue or counter that is bound for receives");
  }
  const auto receive = std::make_shared<posted_receive>();
  if (side != nullptr && !binding_side::take(bound->receive, op.report, wanted.options)) {
    return fail(errc::would_block);
  }
  op.report.flags = entry_flag::receive | (tagged ? entry_flag::tagged : 0);
  op.keep = wanted.local.owner;
  receive->pattern = {{match_key::any_source, tagged, wanted.first}, wanted.second};
  receive->buffer = writable(wanted.local.bytes);
  receive->home = here != nullptr ? here : &shards.front();
  receive->op = std::move(op);
  auto posted = home.receives().post(receive, source, wanted.options);
  if (!posted) {
    op = std::move(receive->op);
    if (side != nullptr) {
      side->give_back();
    }
  }
  return posted;
}

result<> start_revocation(const order& wanted, const operation& op) {
  const auto whole = critical_section{}; // It gives memory back, and destructors call it.
  wanted.home->regions().remove(wanted.first);
  const auto* done = std::get_if<completion>(&op.done);
  return finish_revocation(wanted.home->shared_node(), done != nullptr ? *done : completion{});
}

result<> dispatch(const order& wanted, operation& op) {
  if (!wanted.peer && !wanted.home) {
    return fail(errc::closed);
  }
  switch (wanted.what) {
    case verb::receive:
    case verb::receive_tagged: return start_receive(wanted, op);
    case verb::revoke: return start_revocation(wanted, op);
    case verb::flush:
      set_limits(*wanted.peer, op, wanted.options);
      return enqueue(*wanted.peer,
                     [&](intake& queue) { return queue.push_flush(wanted.peer, op); });
    default: return start_on_peer(wanted.peer->current(), wanted, op);
  }
}

/// The usual call is small, from the shard, and has no credit to take. Its frame goes before its
/// operation is even made. False, with nothing done, for any other.
bool start_usual_call(const order& wanted, any_callback& done) {
  const auto& options = wanted.options;
  const auto bytes = wanted.local.bytes;
  auto& state = wanted.peer->current();
  if (!state.is_direct() || state.bound().get() != nullptr || options.fence || options.inject ||
      options.data || options.stop.token().stop_possible() ||
      options.timeout.value_or(duration{1}).count() <= 0 ||
      bytes.size() >= large_message_bytes - sizeof(duration)) {
    return false;
  }
  const auto word = options.timeout ? bytes_of(*options.timeout) : const_bytes{};
  const auto size = static_cast<std::uint32_t>(word.size() + bytes.size());
  auto& out = state.conversation().out();
  auto* body = out.can_track() ? out.reserve(size) : nullptr;
  if (body == nullptr) {
    return false;
  }
  out.asked().make_room();
  copy_bytes(copy_bytes(body, word), bytes);
  const auto flags = flags_of(operation_kind::call) | (options.timeout ? frame_flag::has_word : 0);
  const auto place = out.commit(
      {frame_type::message, static_cast<std::uint8_t>(flags), wanted.id, size}, bytes.size());
  notify_link(state);
  auto& op = out.asked().add(place);
  op.done = std::move(done);
  op.id = wanted.id;
  op.kind = operation_kind::call;
  if (options.timeout) {
    persistently([&] { set_limits(state, op, options); });
    state.expect_deadline(op.deadline());
  }
  return true;
}

} // namespace

result<> start(const order& wanted, any_callback& done) {
  return unless_out_of_memory([&] {
    if (wanted.what == verb::call && wanted.peer && start_usual_call(wanted, done)) {
      return result<>{};
    }
    auto op = operation{std::move(done)};
    auto started = unless_out_of_memory([&] { return dispatch(wanted, op); });
    if (!started) {
      done = std::move(op.done);
    }
    return started;
  });
}

} // namespace weft::detail
