// How the host hears that an operation has ended, and of its endpoint's events.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <variant>

#include <fmt/format.h>

#include "base/inlining.hpp"
#include "base/text.hpp"
#include "runtime/session/delivery.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {

namespace {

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

call_outcome outcome_of(const error& failure) noexcept {
  const bool has_no_answer =
      failure.code() == errc::not_sent || failure.code() == errc::outcome_unknown;
  switch (has_no_answer ? failure.cause() : errc::none) {
    case errc::timed_out: return call_outcome::timed_out;
    case errc::cancelled: return call_outcome::cancelled;
    default: break;
  }
  switch (failure.code()) {
    case errc::none: return call_outcome::ok;
    case errc::remote_error: return outcome_of_remote_error(failure.cause());
    case errc::not_sent: return call_outcome::not_sent;
    case errc::outcome_unknown: return call_outcome::unknown;
    default: return call_outcome::rejected;
  }
}

error error_of(const answer& given) {
  if (given.status == errc::timed_out) {
    return {errc::not_sent, "the call was not run: its time ran out before its turn at the peer",
            errc::timed_out};
  }
  if (given.status != errc::remote_error || given.bytes.size() < sizeof(std::uint64_t)) {
    return peer_error(given.status);
  }
  const auto text = given.bytes.subspan(sizeof(std::uint64_t));
  return error{given.status, escaped({reinterpret_cast<const char*>(text.data()), text.size()}),
               load<errc>(given.bytes.data())}
      .with_status(load<std::int32_t>(given.bytes.data() + 4));
}

template <atomic_word T>
void give_value(const std::function<void(result<T>)>& done, std::uint64_t found) {
  done(static_cast<T>(found));
}

void give_value(const auto& /*it has no use for one*/, std::uint64_t /*found*/) {}

} // namespace

void delivery::complete(operation ended, const result<>& outcome) {
  // A flush comes after all that was started before it, and a rejection after the news that the
  // same operation's buffer is free.
  if (!ended.id || !outcome) {
    run_postponed();
  }
  finish(ended, {outcome ? error{} : outcome.error()});
}

[[gnu::noinline]] void delivery::answered(operation& ended, const answer& given) {
  const auto whole = critical_section{};
  if (given.status != errc::none) [[unlikely]] {
    if (given.status == errc::timed_out && ended.deadline() > endpoint_->loop().events().now()) {
      // The peer has this side's clock wrong.
      owner_->protocol().send_clock(clock_reading(endpoint_->loop().events().now()), true);
    }
    return finish(ended, {error_of(given)});
  }
  const bool is_call = ended.kind == operation_kind::call;
  traffic_->operations[ended.kind].received_bytes.add(is_call ? given.bytes.size()
                                                              : ended.targets.size());
  if (!is_call) {
    return finish(ended, {.found = ended.kind == operation_kind::atomic
                                       ? load<std::uint64_t>(given.bytes.data())
                                       : 0});
  }
  auto reply = as_reply(given.bytes, given.owner);
  finish(ended, reply ? ending{.reply = &*reply} : ending{reply.error()});
}

[[WEFT_FLATTEN]] void delivery::replied(callback<parcel>& done, bool wakes_caller,
                                        call_timing timing, const_bytes reply) {
  if (wakes_caller ? !gate_.is_empty() : !gate_.admits()) [[unlikely]] {
    auto ended = operation{.done = std::move(done),
                           .id = message_id{},
                           .kind = operation_kind::call,
                           .wakes_caller = wakes_caller,
                           .timing = timing};
    return answered(ended, {errc::none, reply});
  }
  traffic_->operations[operation_kind::call].received_bytes.add(reply.size());
  count_call(timing, call_outcome::ok);
  if (wakes_caller) {
    endpoint_->shard().driver->consider_stepping_aside();
  }
  call_host(*counters_, [&] { done(as_reply(reply, nullptr)); });
}

void delivery::count_call(const call_timing& timing, call_outcome outcome) noexcept {
  if (timing.counters != nullptr) {
    timing.counters->end(timing, outcome, [this] { return endpoint_->loop().events().now(); });
    owner_->reporter().note_call(outcome);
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

[[gnu::noinline]] operation& delivery::release() noexcept {
  if (!is_linked()) {
    endpoint_->loop().run_at_end_of_turn(*this);
  }
  ++unreported_;
  released_.push({});
  return released_[released_.size() - 1];
}

void delivery::run_postponed() {
  // The gate bounds the time of a callback that starts the next such operation.
  while (!released_.empty()) {
    auto ended = released_.pop();
    --unreported_;
    finish(ended, {});
  }
}

void delivery::catch_up() {
  run_postponed();
  gate_.catch_up();
}

void delivery::finish(operation& ended, const ending& how) {
  if (ended.owes_notification) [[unlikely]] {
    notify(ended, !how.failure);
  }
  if (ended.kind == operation_kind::call) {
    count_call(ended.timing, outcome_of(how.failure));
  }
  const bool calls_host = ended.done.index() != 0 && !ended.wakes_caller;
  if (how.failure  ? gate_.admits_urgent()
      : calls_host ? gate_.admits()
                   : gate_.is_empty()) [[likely]] {
    report(ended, how);
  } else {
    hold(ended, how);
  }
}

[[gnu::noinline]] void delivery::notify(operation& ended, bool succeeded) {
  if (notifications_owed_ == 0) {
    return;
  }
  --notifications_owed_;
  const auto& run = *ended.run();
  const auto header =
      frame_header{frame_type::message, frame_flag::transfer, run.notifies.value_or(message_id{})};
  const auto push = [&] {
    return endpoint_->queue().push_own(queued_form::small, header, run.notification);
  };
  if (succeeded && persistently(push) == submission_queue::admission::first) {
    endpoint_->actor().send(work_submitted{});
  }
}

[[gnu::noinline]] void delivery::hold(operation& ended, const ending& how) {
  const auto whole = critical_section{};
  ended.limits.reset();
  const auto kept = persistently([&] { return std::make_shared<operation>(std::move(ended)); });
  gate_.hold(persistently([&] {
    return std::function<void()>{
        [this, kept, how, reply = how.reply != nullptr ? *how.reply : parcel{}]() mutable {
          report(*kept, {how.failure, how.found, how.reply != nullptr ? &reply : nullptr});
        }};
  }));
}

void delivery::report(operation& ended, const ending& how) {
  const auto whole = critical_section{};
  if (ended.report.side) {
    auto entry = full_entry{};
    entry.flags = entry_flags_of(ended);
    entry.length = ended.report.length;
    entry.data = how.found;
    entry.reply = how.reply != nullptr ? std::make_shared<parcel>(*how.reply) : nullptr;
    entry.failure = how.failure;
    ended.report.side->finish(shard_, ended.report, std::move(entry));
  }
  if (ended.wakes_caller) {
    endpoint_->shard().driver->consider_stepping_aside();
  }
  if (how.failure && !ended.awaited() && ended.id) [[unlikely]] {
    return emit({.kind = event_kind::send_failed, .cause = how.failure, .id = *ended.id});
  }
  const auto succeed = [&]<class Callback>(Callback& done) {
    if constexpr (std::is_same_v<Callback, callback<parcel>>) {
      done(std::move(*how.reply));
    } else if constexpr (std::is_same_v<Callback, completion>) {
      done({});
    } else {
      give_value(done, how.found);
    }
  };
  call_host(*counters_, [&] {
    how.failure ? fail_callback(ended.done, how.failure) : std::visit(succeed, ended.done);
  });
}

void delivery::put_failed(message_number put) {
  const auto whole = critical_section{};
  // Not before the host hears of the failure: what it starts until then has to fail too.
  const auto acknowledge = [this, put] {
    const auto header = frame_header{frame_type::message, flags_of(operation_kind::control),
                                     control_id::put_error_ack};
    if (endpoint_->queue().push_own(queued_form::put_error_ack, header, bytes_of(put)) ==
        submission_queue::admission::first) {
      endpoint_->actor().send(work_submitted{});
    }
  };
  gate_.admits_urgent() ? acknowledge() : gate_.hold(acknowledge);
}

[[gnu::noinline]] void delivery::emit(endpoint_event event) {
  const auto whole = critical_section{};
  if (endpoint_->loop().is_borrowed()) {
    return gate_.hold([this, event] { emit(event); });
  }
  log(event);
  auto handler = endpoint_->own_event_handler();
  // Programs of release 0.1 may take an event that they do not know for a failure.
  if (!handler && event.kind != event_kind::draining) {
    ++endpoint_->events_told;
    handler = handlers().on_event;
  }
  if (handler) {
    event.endpoint = endpoint_->handle();
    call_host(*counters_, [&] { (*handler)(event); });
  }
}

void delivery::log(const endpoint_event& event) const {
  const bool has_link = event.kind == event_kind::connected || event.kind == event_kind::resumed;
  const bool routine = has_link || (event.kind != event_kind::degraded && is_orderly(event.cause));
  endpoint_->node().log.write(routine ? log_level::info : log_level::warning, [&] {
    const auto info = endpoint_->info();
    const auto head =
        fmt::format("peer {}at {}: {}", info.peer_name.empty() ? "" : "'" + info.peer_name + "' ",
                    to_string(info.peer_address), to_string(event.kind));
    return has_link ? fmt::format("{} over {}{}", head, to_string(info.link),
                                  info.fallback ? ", as a fallback" : "")
                    : head + ": " + event.cause.message();
  });
}

} // namespace weft::detail
