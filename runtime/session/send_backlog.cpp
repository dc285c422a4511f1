#include "runtime/session/send_backlog.hpp"

#include <algorithm>

#include "base/exhaustion.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {
namespace {

bool follows_failed_put(const queued_operation& entry) noexcept {
  return entry.follows_failed_put || entry.position.place <= entry.failed_put_reaches;
}

bool fails_with_a_put(const queued_operation& entry) noexcept {
  return (entry.form == queued_form::small || entry.form == queued_form::large) &&
         follows_failed_put(entry) && depends_on_puts(entry.header);
}

std::uint64_t messages_in(queued_operation& entry) noexcept {
  std::uint64_t count =
      entry.form == queued_form::small || entry.form == queued_form::large ? 1 : 0;
  for (auto rest = entry.body.bytes(); entry.form == queued_form::batch && !rest.empty(); ++count) {
    rest = rest.subspan(frame_bytes(load<frame_header>(rest.data()).size));
  }
  return count;
}

/// Logs what fits of a transfer's ranges. True once all are logged.
bool write_range_list(outbound& out, queued_operation& entry, const_bytes ranges) {
  while (entry.listed_bytes != ranges.size()) {
    const auto rest = ranges.subspan(entry.listed_bytes.value_or(0));
    const auto next = rest.first(std::min(rest.size(), range_list::max_frame_bytes));
    const auto header =
        frame_header{frame_type::message, flags_of(operation_kind::control),
                     entry.listed_bytes ? control_id::more_ranges : control_id::first_ranges};
    if (!out.write(header, next, false, 0, [](mutable_bytes /*none*/) {})) {
      return false;
    }
    entry.listed_bytes = entry.listed_bytes.value_or(0) + next.size();
  }
  return true;
}

/// Rewrites a call's operation header for a peer that lacks the features that it uses.
void suit_call_to(const session& peer, queued_operation& entry, time_point now) {
  auto& flags = entry.header.flags;
  const auto body = entry.body.bytes();
  const std::size_t deadline_bytes = (flags & frame_flag::has_immediate) != 0 ? 8 : 0;
  if (deadline_bytes != 0 && !peer.has(feature::deadlines)) {
    store(body.data(), std::max(entry.op.limits->deadline - now, duration{}).count());
  }
  if ((flags & frame_flag::has_metadata) != 0 && !peer.has(feature::call_metadata)) {
    const auto dropped = frame_bytes(load<std::uint64_t>(body.data() + deadline_bytes));
    copy_bytes(body.data() + dropped, body.first(deadline_bytes));
    entry.body.consume(dropped);
    flags &= static_cast<std::uint8_t>(~frame_flag::has_metadata);
    if (entry.payload.bytes.size() < large_message_bytes - deadline_bytes) {
      entry.form = queued_form::small;
    }
  }
}

} // namespace

operation_list& send_backlog::list_of(const queued_operation& entry) noexcept {
  if (entry.form == queued_form::writable_wait) {
    return writable_waits_;
  }
  return entry.for_next_session ? for_next_session_ : waiting_;
}

void send_backlog::adopt(operation_list arrived) noexcept {
  while (!arrived.empty()) {
    const auto next = arrived.begin();
    auto& entry = *next;
    list_of(entry).splice(list_of(entry).end(), arrived, next);
    entry.self = next;
    entry.position.place = ++last_place_;
    entry.failed_put_reaches = 0;
    weight_bytes_ += entry.load.weight_bytes;
    may_fail_fast_ = may_fail_fast_ || entry.op.fails_fast;
    if (entry.op.limits) {
      entry.op.limits->queued_at = last_place_; // Before `cancelled` is read.
      entry.position.deadline = entry.op.deadline();
      by_deadline_.insert(entry);
    }
  }
}

void send_backlog::note_cancelled(const queue_position& position) noexcept {
  if (const auto found = by_deadline_.find(position); found != by_deadline_.end()) {
    auto& entry = *found;
    entry.unlink();
    entry.position.deadline = entry.op.deadline();
    by_deadline_.insert(entry);
  }
}

bool send_backlog::has_credit() {
  const auto* side = endpoint_->bound().transmit();
  return side == nullptr || (*side)->has_room_or_wait(2 * endpoint_->serial() + 1, host_->waker());
}

void send_backlog::remove(queued_operation& entry) noexcept {
  auto& list = list_of(entry);
  if (const auto next = std::next(entry.self); next != list.end()) {
    next->failed_put_reaches = std::max(next->failed_put_reaches, entry.failed_put_reaches);
  }
  entry.unlink();
  entry.op = {};
  entry.payload = {};
  entry.listed_bytes.reset();
  entry.body.clear();
  WEFT_ASSERT(entry.load.weight_bytes <= weight_bytes_);
  weight_bytes_ -= entry.load.weight_bytes;
  freed_ += entry.load;
  spent_.splice(spent_.end(), list, entry.self);
}

void send_backlog::release() {
  queue_->release(std::exchange(freed_, {}), spent_, has_session_);
}

/// The peer never hears of a put that fails here, so what depends on it is failed here too.
void send_backlog::note_failed_put(queued_operation& entry) noexcept {
  take();
  entry.failed_put_reaches = last_place_;
}

void send_backlog::finish(queued_operation& entry, const result<>& outcome) {
  const auto whole = critical_section{};
  if (entry.op.is_leading_put()) {
    note_failed_put(entry);
  }
  auto ended = std::move(entry.op);
  remove(entry);
  release(); // So that the callback finds the room.
  host_->complete(std::move(ended), outcome);
}

bool send_backlog::take_credit(queued_operation& entry) {
  if (entry.load.without_credit == 0) {
    return true;
  }
  const auto* side = endpoint_->bound().transmit();
  while (side != nullptr && !binding_side::take(*side, entry.op.report, entry.report)) {
    if (!has_credit()) {
      return false;
    }
  }
  freed_.without_credit += std::exchange(entry.load.without_credit, 0);
  return true;
}

bool send_backlog::waits_for_gets(frame_header header) const noexcept {
  return is_fenced(header) && endpoint_->owned().direct_gets().is_reading();
}

std::optional<logged_at> send_backlog::write_frames(outbound& out, queued_operation& entry) {
  const auto header = entry.header;
  const auto body = entry.body.bytes();
  const auto front = body.first(body.size() - entry.copied_payload_bytes);
  const auto* run = entry.op.run();
  const auto ranges = run != nullptr ? run->plan->listed_ranges() : front;
  if (header.kind() == operation_kind::get && !entry.listed_bytes && out.can_track()) {
    auto& direct = endpoint_->owned().direct_gets();
    if (auto source = direct.resolve(header, ranges)) {
      return direct.write(*source, entry.op.targets);
    }
  }
  if (run != nullptr && (!out.can_track() || !write_range_list(out, entry, ranges))) {
    return std::nullopt;
  }
  if (entry.form == queued_form::large) {
    return out.write_rendezvous_request(header, front, entry.op.tracked(), entry.payload);
  }
  const auto fill = [&](mutable_bytes payload) {
    entry.payload.bytes.gather_into(copy_bytes(payload.data(), body.subspan(front.size())));
  };
  return out.write(header, front, entry.op.tracked() && !entry.op.ends_when_logged,
                   entry.copied_payload_bytes + entry.payload.bytes.size(), fill);
}

bool send_backlog::write(outbound& out, queued_operation& entry) {
  if (entry.header.kind() == operation_kind::call) {
    suit_call_to(endpoint_->owned().protocol(), entry, now());
  }
  const auto header = entry.header;
  const auto body = entry.body.bytes();
  if (!take_credit(entry) || waits_for_gets(header) ||
      ((entry.form == queued_form::flush || entry.op.ends_when_logged) && !out.can_track()) ||
      (is_nic_atomic(header) && !out.admits_nic_atomic(is_fenced(header)))) {
    return false;
  }
  if (entry.form == queued_form::flush) {
    out.flush(std::move(entry.op));
    return true;
  }
  if (entry.op.ends_when_logged) {
    host_->prepare_to_release();
  }
  const auto place = write_frames(out, entry);
  if (!place) {
    return false;
  }
  if (const auto* run = entry.op.run(); run != nullptr && run->notifies) {
    entry.op.owes_notification = true;
    host_->expect_notification();
  }
  if (entry.form == queued_form::put_error_ack) {
    out.note_put_error_ack(load<message_number>(body.data()), place->number);
  }
  if (entry.op.ends_when_logged) {
    host_->release() = std::move(entry.op);
  } else {
    out.track(*place, std::move(entry.op));
  }
  return true;
}

bool send_backlog::write_batch(outbound* out, queued_operation& batch) {
  while (!batch.body.bytes().empty()) {
    const auto header = load<frame_header>(batch.body.bytes().data());
    const auto body = batch.body.bytes().subspan(header_bytes, header.size);
    const auto payload =
        operation_header::read({header, 0, body}).value_or(operation_header{}).payload;
    const bool fails = follows_failed_put(batch) && depends_on_puts(header);
    const auto fill = [&](mutable_bytes target) { copy_bytes(target.data(), payload); };
    if (!fails && (out == nullptr || waits_for_gets(header) ||
                   !out->write(header, body.first(body.size() - payload.size()), false,
                               payload.size(), fill))) {
      return false;
    }
    const auto size = frame_bytes(header.size);
    const auto weight = std::min(size, batch.load.weight_bytes);
    batch.body.consume(size);
    batch.load.weight_bytes -= weight;
    weight_bytes_ -= weight;
    freed_.weight_bytes += weight;
    if (fails) {
      const auto whole = critical_section{};
      if (header.kind() == operation_kind::put) {
        note_failed_put(batch);
      }
      host_->complete({.id = reported_id(header), .kind = header.kind()}, fail(errc::put_failed));
    }
  }
  return true;
}

void send_backlog::drain_into(outbound* out) {
  WEFT_ASSERT(endpoint_->loop().is_current());
  has_session_ = out != nullptr;
  while (!waiting_.empty()) {
    auto& first = waiting_.front();
    if (first.op.limits && first.op.overdue(now()) != errc::none) {
      break;
    }
    if (!first.op.wakes_caller && first.form != queued_form::put_error_ack) {
      endpoint_->loop().note_host_work();
    }
    if (fails_with_a_put(first)) {
      finish(first, fail(errc::put_failed));
    } else if (first.op.is_transfer && out != nullptr &&
               !endpoint_->owned().protocol().has(feature::transfers)) {
      finish(first,
             fail(errc::unsupported,
                  "the peer's release of weft has no transfers; upgrade it, or use batches"));
    } else if (first.form == queued_form::batch ? write_batch(out, first)
                                                : out != nullptr && write(*out, first)) {
      remove(first);
    } else {
      break;
    }
  }
  release();
}

void send_backlog::fail_those_that_fail_fast() {
  // A peer that drains still serves what was accepted before it said so.
  const auto why = may_fail_fast_ && endpoint_->status() != endpoint_status::draining
                       ? endpoint_->unavailability()
                       : error{};
  if (!why) {
    return;
  }
  may_fail_fast_ = false;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    // A callback may add entries, but removes none.
    if (auto& entry = *next++; entry.op.fails_fast) {
      finish(entry, failure{because(errc::not_sent, why)});
    }
  }
}

void send_backlog::wake_writable_waits(const outbound& out) {
  // Not those that a callback below adds.
  for (auto left = writable_waits_.size(); left != 0; --left) {
    const auto room = queue_->writability(out.writable());
    // A callback that is held would not use up the room, and so all the others would be woken too.
    if ((room ? !has_credit() : room.error().code() == errc::would_block) ||
        !host_->gate().admits()) {
      return;
    }
    finish(writable_waits_.front(), room);
  }
}

time_point send_backlog::next_deadline() const noexcept {
  return by_deadline_.empty() ? never : by_deadline_.begin()->position.deadline;
}

errc send_backlog::forbidden_gap(time_point now) const {
  for (auto next = by_deadline_.begin();
       next != by_deadline_.end() && next->position.deadline <= now; ++next) {
    if (const auto why = next->op.forbidden_gap(now); why != errc::none) {
      return why;
    }
  }
  return errc::none;
}

void send_backlog::expire(time_point now) {
  const auto whole = critical_section{};
  while (next_deadline() <= now && by_deadline_.begin()->op.forbidden_gap(now) == errc::none) {
    auto& entry = *by_deadline_.begin();
    const auto why = error{entry.op.overdue(now)};
    finish(entry, failure{entry.op.id ? because(errc::not_sent, why) : why});
  }
}

std::uint64_t send_backlog::abort(const error& cause, const error& gate) {
  const auto end = last_place_; // Callbacks may add operations, which are the next session's.
  has_session_ = false;
  for (auto& entry : for_next_session_) {
    entry.for_next_session = false;
    may_fail_fast_ = may_fail_fast_ || entry.op.fails_fast;
  }
  std::uint64_t messages = 0;
  const auto is_old = [end](const operation_list& list) {
    return !list.empty() && list.front().position.place <= end;
  };
  auto kept = std::exchange(for_next_session_, {});
  // One of those that were kept may be the message whose gap has ended the session.
  if (gate || cause.code() == errc::timed_out || cause.code() == errc::cancelled) {
    waiting_.splice(waiting_.end(), kept);
  }
  while (is_old(waiting_)) {
    auto& entry = waiting_.front();
    messages += messages_in(entry);
    auto ended = std::move(entry.op);
    remove(entry);
    release();
    if (ended.awaited()) {
      host_->complete(std::move(ended), failure{because(errc::not_sent, cause)});
    }
  }
  waiting_.splice(waiting_.begin(), kept);
  while (is_old(writable_waits_)) {
    finish(writable_waits_.front(), gate ? failure{gate} : result<>{});
  }
  return messages;
}

operation_list send_backlog::hand_over() noexcept {
  std::uint64_t reach = 0;
  for (auto& entry : waiting_) {
    reach = entry.failed_put_reaches = std::max(reach, entry.failed_put_reaches);
    entry.follows_failed_put = follows_failed_put(entry);
  }
  by_deadline_.clear();
  weight_bytes_ = 0;
  waiting_.splice(waiting_.end(), for_next_session_);
  waiting_.splice(waiting_.end(), writable_waits_);
  return std::exchange(waiting_, {});
}

} // namespace weft::detail
