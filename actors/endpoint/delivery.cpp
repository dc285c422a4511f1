#include "actors/endpoint/delivery.hpp"

#include "actors/endpoint/endpoint_state.hpp"
#include "actors/operations/submit.hpp"
#include "base/text.hpp"

namespace weft::detail {
namespace {

std::shared_ptr<memory_budget> make_budget(const domain_state& home) {
  return std::make_shared<memory_budget>(home.node().options.receive_budget_bytes,
                                         home.node().receive_budget);
}

std::uint32_t entry_flags_of(const operation& ended) noexcept {
  switch (ended.kind) {
    case operation_kind::tagged: return entry_flag::send | entry_flag::tagged;
    case operation_kind::put: return entry_flag::put;
    case operation_kind::get: return entry_flag::get;
    case operation_kind::atomic: return entry_flag::atomic;
    case operation_kind::call: return entry_flag::call;
    default: return ended.id ? entry_flag::send : entry_flag::flush;
  }
}

full_entry entry_for(const operation& ended) noexcept {
  auto entry = full_entry{};
  entry.flags = entry_flags_of(ended);
  entry.length = ended.report.length;
  return entry;
}

error error_of(const answer& given) {
  if (given.status != errc::remote_error || given.bytes.size() < sizeof(std::uint64_t)) {
    return peer_error(given.status);
  }
  const auto text = given.bytes.subspan(sizeof(std::uint64_t));
  return {given.status, escaped({reinterpret_cast<const char*>(text.data()), text.size()}),
          static_cast<errc>(load<std::uint64_t>(given.bytes.data()))};
}

template <atomic_word T>
void give_value(const std::function<void(result<T>)>& done, std::uint64_t found) {
  done(static_cast<T>(found));
}

void give_value(const auto& /*it has no use for one*/, std::uint64_t /*found*/) {}

} // namespace

delivery::delivery(endpoint_state& owner, domain_state& home, std::size_t shard)
    : owner_{&owner},
      home_{&home},
      shard_{shard},
      counters_{home.node().shards[shard].counters},
      traffic_{&counters_->on(transport::none)},
      budget_{make_budget(home)} {}

delivery::~delivery() {
  budget_->stop_waiting();
}

[[gnu::flatten]] errc delivery::deliver(message_id id, const_bytes body, receive_buffer* landed) {
  const auto* entry = home_->handlers(shard_).find(id);
  if (entry == nullptr) [[unlikely]] {
    return errc::no_handler;
  }
  count_received(operation_kind::message, body.size());
  landed_ = landed;
  const auto arrived = message::parts{id, body, &owner_->self(), this};
  const bool handled = guarded([&] { entry->handler(message{arrived}); });
  if (retained_ && over_budget()) [[unlikely]] {
    owner_->conversation().in().hold();
  }
  return handled ? errc::none : errc::handler_failed;
}

[[gnu::noinline]] bool delivery::over_budget() {
  // Messages that are charged already have to go on: the first in line may be waiting for their
  // bytes.
  const auto is_charged = [](const landing& place) {
    return memory_budget::allocated(place.owner);
  };
  if (!retained_ || owner_->conversation().in().has_landing(is_charged)) {
    return false;
  }
  // Only those who hold something are held, so that one endpoint's hoard does not stop the others.
  // Asking for a byte while in line for a buffer would replace that request, and lose its wake-up.
  retained_ =
      budget_->used_bytes() != 0 && (budget_->is_waiting() || !budget_->fits_or_wait(1, waker()));
  if (retained_) {
    budget_->wake_when_empty(waker());
  }
  return retained_;
}

void delivery::begin_session() {
  budget_->stop_waiting();
  if (budget_->used_bytes() != 0) {
    budget_ = make_budget(*home_);
  }
  retained_ = false;
}

std::function<void()> delivery::waker() const {
  return [endpoint = owner_->weak_from_this()] {
    if (const auto alive = endpoint.lock()) {
      alive->announce(delivery_changed{});
    }
  };
}

std::size_t delivery::payload_offset() const noexcept {
  return (home_->node().options.headroom_bytes + 15) / 16 * 16;
}

payload delivery::retain(const_bytes body) {
  auto kept = payload{};
  if (landed_ != nullptr && memory_budget::allocated(landed_->owner)) {
    kept.owner_ = std::exchange(landed_, nullptr)->owner;
  } else {
    const auto block = budget_->allocate(payload_offset() + body.size());
    copy_bytes(block.get() + payload_offset(), body);
    kept.owner_ = block;
  }
  auto* start = static_cast<std::byte*>(kept.owner_.get()) + payload_offset();
  kept.bytes_ = {start, body.size()};
  kept.headroom_ = {start - home_->node().options.headroom_bytes, start};
  retained_ = true;
  return kept;
}

result<receive_buffer> delivery::supply(message_id id, std::size_t size) {
  const auto* entry = home_->handlers(shard_).find(id);
  if (entry == nullptr) {
    return fail(errc::no_handler);
  }
  if (entry->supplier) {
    auto buffer = result<receive_buffer>{};
    if (!guarded([&] { buffer = entry->supplier(owner_->self(), size); })) {
      return fail(errc::handler_failed);
    }
    return buffer || buffer.error().code() == errc::would_block ? buffer : fail(errc::refused);
  }
  return allocate(size);
}

result<receive_buffer> delivery::allocate_reply(std::size_t size) {
  if (!reply_budget_) {
    reply_budget_ = std::make_shared<memory_budget>(home_->node().options.receive_budget_bytes);
  }
  return allocate_from(*reply_budget_, size, 0, 0);
}

result<receive_buffer> delivery::allocate_from(memory_budget& budget, std::size_t size,
                                               std::size_t headroom, std::size_t kept_beside) {
  if (!budget.admits(size + kept_beside)) {
    return fail(errc::message_too_large);
  }
  if (!budget.fits_or_wait(size + kept_beside, waker())) {
    return fail(errc::would_block);
  }
  try {
    auto block = budget.allocate(headroom + size, kept_beside);
    return receive_buffer{{block.get() + headroom, size}, std::move(block)};
  } catch (const std::bad_alloc&) {
    budget.stop_waiting();
    return failure{out_of_memory()};
  }
}

void delivery::rejected(message_id id, errc why) {
  const auto whole = critical_section{};
  counters_->undelivered_messages.add();
  const auto cause = why == errc::handler_failed
                         ? error{why, "the handler threw: " + escaped(thrown_)}
                     : why == errc::system_error ? out_of_memory()
                                                 : error{why};
  emit({.kind = event_kind::delivery_failed, .cause = cause, .id = id});
}

std::shared_ptr<std::byte> delivery::copy_request(const_bytes bytes) noexcept {
  try {
    auto block = budget_->allocate(bytes.size());
    copy_bytes(block.get(), bytes);
    return block;
  } catch (const std::bad_alloc&) {
    budget_->stop_waiting();
    return nullptr;
  }
}

result<parcel> delivery::as_reply(const_bytes bytes, const std::shared_ptr<void>& owner) noexcept {
  auto made = result<parcel>{};
  if (owner || fits_in_parcel(bytes.size())) [[likely]] {
    if (owner) {
      memory_budget::hand_over(owner);
    }
    fill(*made, bytes, owner);
    return made;
  }
  try {
    const auto may_fail = fallible_section{};
    // NOLINTNEXTLINE(*-c-arrays)
    const auto copy = std::make_shared_for_overwrite<std::byte[]>(bytes.size());
    fill(*made, {copy.get(), copy_bytes(copy.get(), bytes)}, copy);
  } catch (const std::bad_alloc&) {
    made = failure{out_of_memory()};
  }
  return made;
}

void delivery::replied(const callback<parcel>& done, const_bytes reply) {
  traffic_->operations[operation_kind::call].received_bytes.add(reply.size());
  call_host(*counters_, [&] { done(as_reply(reply, nullptr)); });
}

void delivery::complete(operation ended, const result<>& outcome) {
  if (ended.report.side) {
    auto entry = entry_for(ended);
    entry.failure = outcome ? error{} : outcome.error();
    ended.report.side->finish(ended.report, std::move(entry));
  }
  if (!outcome && !ended.awaited() && ended.id) {
    emit({.kind = event_kind::send_failed, .cause = outcome.error(), .id = *ended.id});
  } else if (!outcome) {
    call_host(*counters_, [&] { fail_callback(ended.done, outcome.error()); });
  } else if (const auto* done = std::get_if<completion>(&ended.done)) {
    call_host(*counters_, [&] { (*done)(outcome); });
  }
}

void delivery::answered(operation& ended, const answer& given) {
  const auto whole = critical_section{};
  if (given.status != errc::none) [[unlikely]] {
    complete(std::move(ended), failure{error_of(given)});
    return;
  }
  const bool is_call = ended.kind == operation_kind::call;
  const auto found =
      ended.kind == operation_kind::atomic ? load<std::uint64_t>(given.bytes.data()) : 0;
  traffic_->operations[ended.kind].received_bytes.add(is_call ? given.bytes.size()
                                                              : ended.targets.size());
  auto reply = is_call ? as_reply(given.bytes, given.owner) : parcel{};
  if (!reply) [[unlikely]] {
    complete(std::move(ended), failure{reply.error()});
    return;
  }
  if (ended.report.side) {
    auto entry = entry_for(ended);
    entry.data = found;
    entry.reply = is_call ? std::make_shared<parcel>(*reply) : nullptr;
    ended.report.side->finish(ended.report, std::move(entry));
  }
  const auto tell = [&]<class Callback>(Callback& done) {
    if constexpr (std::is_same_v<Callback, callback<parcel>>) {
      done(std::move(reply));
    } else if constexpr (std::is_same_v<Callback, completion>) {
      done({});
    } else {
      give_value(done, found);
    }
  };
  call_host(*counters_, [&] { std::visit(tell, ended.done); });
}

void delivery::put_failed(message_number put) {
  enqueue_put_error_ack(*owner_, put);
}

void delivery::drop_link(const error& why) {
  owner_->drop_link(why);
}

} // namespace weft::detail
