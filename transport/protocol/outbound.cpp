#include "transport/protocol/outbound.hpp"

#include <algorithm>
#include <utility>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"
#include "base/inlining.hpp"

namespace weft::detail {
namespace {

// The part of the log that messages may not use, so that replies get out when messages cannot.
constexpr std::size_t reply_reserve_bytes = 4096;

} // namespace

errc peer_verdict(std::uint64_t code) noexcept {
  for (const auto known :
       {errc::none, errc::no_handler, errc::handler_failed, errc::message_too_large,
        errc::invalid_key, errc::access_denied, errc::out_of_bounds, errc::misaligned,
        errc::truncated, errc::put_failed, errc::remote_error, errc::request_dropped,
        errc::unsupported, errc::system_error}) {
    if (code == static_cast<std::uint64_t>(known)) {
      return known;
    }
  }
  return errc::refused;
}

error peer_error(errc verdict) {
  return verdict != errc::system_error
             ? error{verdict}
             : error{verdict, "the peer had no memory for it: " + out_of_memory().message(),
                     errc::limit_reached};
}

std::size_t outbound::message_room() const noexcept {
  if (log_.room() <= reply_reserve_bytes || !unlogged_.empty() || finished_) {
    return 0;
  }
  return std::min<std::uint64_t>(log_.room() - reply_reserve_bytes,
                                 reported_.credit - credit_spent_);
}

bool outbound::refresh_room(std::size_t needed) {
  if (message_room() < needed) {
    return false;
  }
  log_.prepare();
  room_ = message_room();
  return true;
}

bool outbound::has_room_for_rendezvous(bool copied) const noexcept {
  return can_track() && rendezvous_.size() < max_open_rendezvous * growth_ &&
         (!copied || bulk_.copied_bytes() <= log_.capacity());
}

bool outbound::can_request_rendezvous(std::size_t operation_header_size, bool copied) {
  return has_room_for_rendezvous(copied) &&
         reserve(sizeof(rendezvous_body) + operation_header_size) != nullptr;
}

std::optional<logged_at> outbound::write_rendezvous_request(frame_header header,
                                                            const_bytes operation_header,
                                                            bool tracked, large_source& source) {
  if (!can_request_rendezvous(operation_header.size(), source.owner != nullptr)) {
    return std::nullopt;
  }
  if (tracked) {
    prepare_to_track(header.kind());
  }
  const auto body = rendezvous_body{source.bytes.size()};
  source.lands_in_region = header.kind() == operation_kind::put;
  source.may_be_deferred =
      header.kind() == operation_kind::posted || header.kind() == operation_kind::tagged;
  source.is_loan = peer_borrows_ && (header.flags & frame_flag::lent) != 0;
  rendezvous_.make_room();
  bulk_.add(sent_, std::move(source));
  rendezvous_.push(sent_);
  store(log_.next_body(), body);
  copy_bytes(log_.next_body() + sizeof body, operation_header);
  header.type = frame_type::rendezvous_request;
  header.flags = static_cast<std::uint8_t>((header.flags | frame_flag::confirm) &
                                           (peer_borrows_ ? 0xff : ~frame_flag::lent));
  header.size = static_cast<std::uint32_t>(sizeof body + operation_header.size());
  return commit(header, body.size);
}

[[WEFT_FLATTEN]] operation& outbound::track(logged_at place, operation_kind kind) {
  if (is_request(kind)) {
    return requests_.add(place);
  }
  waiting_.push({{}, place});
  return waiting_[waiting_.size() - 1].op;
}

void outbound::flush(operation&& waiting) {
  flushes_.make_room();
  flushes_.push({std::move(waiting), {sent_}});
  if (delivered_ != sent_) {
    await_all();
  }
}

bool outbound::writable() const noexcept {
  return message_room() >= max_frame_bytes && has_room_for_rendezvous(true);
}

void outbound::finish(bool leaving) {
  const auto flags =
      static_cast<std::uint8_t>(frame_flag::confirm | (leaving ? frame_flag::leaving : 0));
  finished_ = true;
  ++sent_;
  reply({{frame_type::finish, flags, {}, 0}}); // It needs no credit, so it takes the replies' way.
}

void outbound::reply(const control_frame& frame) {
  log_reply(frame.header, [&](std::byte* body) { copy_bytes(body, frame.body()); });
}

void outbound::refuse_request(message_number request, errc why) {
  give_answer(request, why, 0, [](std::byte* /*nothing*/) {});
}

void outbound::give_large_answer(message_number request, large_source source) {
  reply(
      control_frame::of(frame_type::answer_rendezvous, outcome_body{request, source.bytes.size()}));
  bulk_.add(answer_id(request), std::move(source), unlogged_.empty());
}

bool outbound::take_back(bool spare_last_reads) {
  auto spared = false;
  for (const auto id : bulk_.is_recalled()) {
    if (spare_last_reads && bulk_.awaits_last_read(id)) {
      spared = true;
    } else {
      bulk_.remove(id);
      refuse_request(request_of(id), errc::invalid_key);
    }
  }
  return spared;
}

void outbound::release_log() {
  log_.release(std::min(reported_.received, link_floor_));
  while (!unlogged_.empty() && log_.room() >= frame_bytes(unlogged_.front().header.size) &&
         log_.try_prepare()) {
    log_.append(unlogged_.front().header, unlogged_.front().body);
    unlogged_.drop_front();
  }
}

bool outbound::handle_status(const status_body& status) {
  if (status.received < reported_.received || status.received > log_.published() ||
      status.received % header_bytes != 0 || status.delivered < reported_.delivered ||
      status.delivered > sent_ || status.rejections < reported_.rejections ||
      status.credit < reported_.credit) {
    return false;
  }
  reported_ = status;
  release_log();
  apply_reported();
  return true;
}

/// For a message that the peer has rejected or deferred. Empty if it has had its completion.
std::optional<operation> outbound::take_exception(message_number message, message_id id) {
  // These come in order, so all before this one were delivered.
  ++rejections_;
  retire_rendezvous(message);
  delivered_ = message;
  complete_delivered();
  delivered_ = message + 1;
  if (waiting_.empty() || waiting_.front().place.number != message) {
    return operation{.id = id};
  }
  auto taken = waiting_.pop().op;
  return taken.tracked() ? std::optional{std::move(taken)} : std::nullopt;
}

bool outbound::handle_rejection(frame_header header, const outcome_body& outcome) {
  if (outcome.message < delivered_ || outcome.message >= sent_ || outcome.code == 0) {
    return false;
  }
  const auto whole = critical_section{}; // The operation leaves its list, and has to be completed.
  auto rejected = take_exception(outcome.message, header.id);
  retire_rendezvous(delivered_);
  if (rejected) {
    if (is_leading_put(header)) {
      fail_put(outcome.message);
    }
    host_->complete(std::move(*rejected), failure{peer_error(peer_verdict(outcome.code))});
  }
  apply_reported();
  return true;
}

bool outbound::handle_deferral(message_number message) {
  if (message < delivered_ || std::ranges::count(rendezvous_, message) == 0) {
    return false;
  }
  const auto whole = critical_section{};
  auto deferred = take_exception(message, {});
  rendezvous_.drop_front();
  if (deferred) {
    deferred_.add(message, std::move(*deferred));
    bulk_.set_aside(message);
  }
  apply_reported();
  return true;
}

bool outbound::handle_resolution(const outcome_body& outcome) {
  const auto whole = critical_section{};
  if (auto ended = deferred_.take(outcome.message)) {
    bulk_.remove(outcome.message);
    host_->complete(std::move(*ended), outcome.code == 0
                                           ? result<>{}
                                           : failure{peer_error(peer_verdict(outcome.code))});
    complete_delivered();
  }
  return outcome.message < delivered_;
}

void outbound::apply_reported() {
  WEFT_ASSERT(delivered_ <= sent_ && reported_.received <= log_.published());
  // A status can overtake the rejections that it counts. Until they are here, it cannot tell which
  // messages succeeded.
  if (reported_.rejections <= rejections_) {
    delivered_ = std::max(delivered_, reported_.delivered);
    retire_rendezvous(delivered_);
  }
  complete_delivered();
}

void outbound::complete_waiters() {
  while (true) {
    const auto next = waiting_.empty() ? sent_ : waiting_.front().place.number;
    const bool flushed =
        !flushes_.empty() &&
        flushes_.front().place.number <= std::min({next, delivered_, deferred_.oldest()}) &&
        requests_.ended_before(flushes_.front().place.number);
    if (!flushed && next >= delivered_) {
      return;
    }
    auto& line = flushed ? flushes_ : waiting_;
    const auto take = [&line] { // Straight into the argument, since each move shows in a profile.
      auto ended = std::move(line.front().op);
      line.drop_front();
      return ended;
    };
    line.front().op.tracked() ? host_->complete(take(), {}) : line.drop_front();
  }
}

void outbound::retire_rendezvous(message_number delivered) {
  while (!rendezvous_.empty() && rendezvous_.front() < delivered) {
    bulk_.remove(rendezvous_.pop());
  }
}

void outbound::sent_through(log_position position) {
  link_floor_ = position;
  release_log();
}

void outbound::attach(mapping memory, std::size_t log_capacity, traffic_counters& counters) {
  log_.move_to(std::move(memory), log_capacity);
  room_ = 0;
  link_floor_ = log_.head();
  counters_ = &counters;
  counters_->replayed_bytes.add(log_.published() - log_.head());
}

void outbound::detach() {
  unsent_from_ = rma_offload_ != nullptr ? std::exchange(rma_offload_, nullptr)->held_from()
                                         : log_.published();
  log_.release(reported_.received);
  bulk_.detach();
}

errc outbound::verdict(logged_at place) const noexcept {
  // A frame gets its number when it is published, which is when a link may first carry it.
  return place.position >= log_.published() ? errc::not_sent : errc::outcome_unknown;
}

bool outbound::admits_nic_atomic(bool fenced) {
  return puts_have_landed() && (!fenced || !requests_.has_open_get());
}

void outbound::reclaim(message_number operation) {
  if (rma_offload_ != nullptr && rma_offload_->holds(operation)) {
    host_->drop_link(buffer_taken_back());
  }
}

void outbound::fail_put(message_number put) {
  failed_puts_.push_back({put});
  host_->put_failed(put);
}

void outbound::note_put_error_ack(message_number put, message_number ack) {
  std::erase_if(failed_puts_,
                [&](const failed_put& each) { return each.put_error_ack < delivered_; });
  if (const auto found = std::ranges::find(failed_puts_, put, &failed_put::put);
      found != failed_puts_.end()) {
    found->put_error_ack = ack;
  }
}

bool outbound::follows_failed_put(message_number operation) const noexcept {
  return std::ranges::any_of(failed_puts_, [&](const failed_put& each) {
    return each.put < operation && operation < each.put_error_ack;
  });
}

operation* outbound::find_waiting(message_number number) {
  const auto found =
      std::partition_point(waiting_.begin(), waiting_.end(),
                           [=](const waiter& each) { return each.place.number < number; });
  return found != waiting_.end() && found->place.number == number ? &found->op : nullptr;
}

const transfer_plan* outbound::plan_of(message_number transfer) {
  const auto* op = find_waiting(transfer);
  op = op != nullptr ? op : requests_.operation_of(transfer);
  return op != nullptr && op->run() != nullptr ? op->run()->plan.get() : nullptr;
}

void outbound::put_landed(message_number put, bool completes) {
  if (bulk_.remove(put)) {
    rendezvous_.erase_if([put](message_number each) { return each == put; });
  }
  if (auto* op = completes ? find_waiting(put) : nullptr; op != nullptr && op->tracked()) {
    host_->complete(std::exchange(*op, {}), {});
  }
}

void outbound::refuse_put(logged_at put, const error& why) {
  const auto whole = critical_section{};
  auto* op = find_waiting(put.number);
  auto refused = waiter{op != nullptr ? std::exchange(*op, {})
                                      : operation{.id = message_id{}, .kind = operation_kind::put},
                        put};
  send_cancel(refused);
  host_->complete(std::move(refused.op), failure{why});
}

void outbound::send_cancel(const waiter& entry) {
  reclaim(entry.place.number);
  log_.make_tombstone(entry.place.position);
  if (entry.op.is_leading_put()) {
    fail_put(entry.place.number);
  }
  if (bulk_.remove(entry.place.number)) {
    reply(control_frame::of(frame_type::cancel, outcome_body{entry.place.number, 0}));
  }
}

errc outbound::forbidden_gap(time_point now) const {
  for (const auto& entry : waiting_) {
    if (const auto why = entry.op.forbidden_gap(now); why != errc::none) {
      return why;
    }
  }
  const auto why = requests_.forbidden_gap(now);
  return why != errc::none ? why : deferred_.forbidden_gap(now);
}

time_point outbound::expire_among(fifo<waiter>& waiters, time_point now) {
  auto earliest = never;
  // NOLINTNEXTLINE(modernize-loop-convert): a completion may send, and so grow the queue.
  for (std::size_t index = 0, count = waiters.size(); index < count; ++index) {
    auto& entry = waiters[index];
    const auto why = entry.op.overdue(now);
    if (why == errc::none || entry.op.forbidden_gap(now) != errc::none) {
      earliest = std::min(earliest, entry.op.deadline());
      continue;
    }
    auto outcome = error{why};
    if (entry.op.id) {
      outcome = because(verdict(entry.place), outcome);
      send_cancel(entry);
    }
    host_->complete(std::exchange(entry.op, {}), failure{outcome});
  }
  return earliest;
}

time_point outbound::expire_deferred(time_point now) {
  while (const auto overdue = deferred_.next_overdue(now)) {
    // First, since it may throw: the operation is then still here for the reset to complete.
    reply(control_frame::of(frame_type::cancel, outcome_body{*overdue, 0}));
    const auto whole = critical_section{};
    bulk_.remove(*overdue);
    auto ended = *deferred_.take(*overdue);
    const auto why = because(errc::outcome_unknown, error{ended.overdue(now)});
    host_->complete(std::move(ended), failure{why});
  }
  return deferred_.next_deadline();
}

time_point outbound::expire(time_point now) {
  return std::min({expire_deferred(now), expire_among(waiting_, now), requests_.expire(now),
                   expire_among(flushes_, now)});
}

void outbound::abort(const error& cause) {
  complete_delivered();
  bulk_.clear();
  while (auto ended = deferred_.take(deferred_.oldest())) {
    if (ended->awaited()) {
      host_->complete(std::move(*ended), failure{because(errc::outcome_unknown, cause)});
    }
  }
  requests_.abort(cause);
  for (auto* waiters : {&waiting_, &flushes_}) {
    while (!waiters->empty()) {
      auto entry = waiters->pop();
      if (entry.op.awaited()) {
        const auto code = entry.op.id ? verdict(entry.place) : errc::outcome_unknown;
        host_->complete(std::move(entry.op), failure{because(code, cause)});
      }
    }
  }
}

std::uint64_t outbound::unconfirmed() const noexcept {
  return deferred_.size() + sent_ - delivered_ - (finished_ && delivered_ != sent_ ? 1 : 0);
}

void outbound::trim() {
  room_ = 0;
  if (log_.empty()) {
    fit_log(base_window_bytes_);
  }
  log_.trim();
  waiting_.trim();
  flushes_.trim();
  rendezvous_.trim();
  unlogged_.trim();
  bulk_.trim();
  requests_.trim();
}

} // namespace weft::detail
