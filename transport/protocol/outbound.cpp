#include "transport/protocol/outbound.hpp"

#include <algorithm>
#include <utility>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"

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

bool outbound::has_room_for_offer(bool copied) const noexcept {
  return can_track() && offers_.size() < max_open_offers &&
         (!copied || bulk_.copied_bytes() <= log_.capacity());
}

bool outbound::can_offer(std::size_t envelope_size, bool copied) {
  return has_room_for_offer(copied) && reserve(sizeof(offer_body) + envelope_size) != nullptr;
}

std::optional<logged_at> outbound::write_offer(frame_header header, const_bytes envelope,
                                               bool tracked, large_source& source) {
  if (!can_offer(envelope.size(), source.owner != nullptr)) {
    return std::nullopt;
  }
  if (tracked) {
    prepare_to_track(header.kind());
  }
  const auto body = offer_body{source.bytes.size()};
  source.lands_in_region = header.kind() == operation_kind::put;
  offers_.make_room();
  bulk_.add(sent_, std::move(source));
  offers_.push(sent_);
  store(log_.next_body(), body);
  copy_bytes(log_.next_body() + sizeof body, envelope);
  header.type = frame_type::offer;
  header.flags |= frame_flag::confirm;
  header.size = static_cast<std::uint32_t>(sizeof body + envelope.size());
  return commit(header, body.size);
}

void outbound::flush(operation&& waiting) {
  flushes_.make_room();
  flushes_.push({std::move(waiting), {sent_}});
  if (delivered_ != sent_) {
    await_all();
  }
}

bool outbound::writable() const noexcept {
  return message_room() >= max_frame_bytes && has_room_for_offer(true);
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

void outbound::offer_answer(message_number request, large_source source) {
  reply(control_frame::of(frame_type::answer_offer, notice_body{request, source.bytes.size()}));
  bulk_.add(answer_id(request), std::move(source));
}

bool outbound::take_back(bool spare_last_reads) {
  auto spared = false;
  for (const auto id : bulk_.withdrawn()) {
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

bool outbound::handle_rejection(frame_header header, const notice_body& notice) {
  if (notice.message < delivered_ || notice.message >= sent_ || notice.code == 0) {
    return false;
  }
  const auto whole = critical_section{}; // The operation leaves its list, and has to be completed.
  // Rejections come in order, so all before this one were delivered.
  ++rejections_;
  retire_offers(notice.message + 1);
  delivered_ = notice.message;
  complete_delivered();

  delivered_ = notice.message + 1;
  const bool awaited = !waiting_.empty() && waiting_.front().place.number == notice.message;
  auto rejected = awaited ? waiting_.pop().op : operation{.id = header.id};
  if (!awaited || rejected.tracked()) { // Otherwise it has expired, and had its one completion.
    if (header.kind() == operation_kind::put) {
      fail_put(notice.message);
    }
    host_->complete(std::move(rejected), failure{peer_error(peer_verdict(notice.code))});
  }
  apply_reported();
  return true;
}

void outbound::apply_reported() {
  // A status can overtake the rejections that it counts. Until they are here, it cannot tell which
  // messages succeeded.
  if (reported_.rejections <= rejections_) {
    delivered_ = std::max(delivered_, reported_.delivered);
    retire_offers(delivered_);
  }
  complete_delivered();
}

void outbound::complete_waiters() {
  while (true) {
    const auto next = waiting_.empty() ? sent_ : waiting_.front().place.number;
    const bool flushed = !flushes_.empty() &&
                         flushes_.front().place.number <= std::min(next, delivered_) &&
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

void outbound::retire_offers(message_number delivered) {
  while (!offers_.empty() && offers_.front() < delivered) {
    bulk_.remove(offers_.pop());
  }
}

void outbound::sent_through(log_position position) {
  link_floor_ = position;
  release_log();
}

void outbound::attach(mapping memory, traffic_counters& counters) {
  log_.move_to(std::move(memory));
  room_ = 0;
  link_floor_ = log_.head();
  counters_ = &counters;
  counters_->replayed_bytes.add(log_.published() - log_.head());
}

void outbound::detach() {
  unsent_from_ =
      carrier_ != nullptr ? std::exchange(carrier_, nullptr)->held_from() : log_.published();
  log_.release(reported_.received);
  bulk_.detach();
}

errc outbound::verdict(logged_at place) const noexcept {
  // A frame gets its number when it is published, which is when a link may first carry it.
  return place.position >= log_.published() ? errc::not_sent : errc::outcome_unknown;
}

bool outbound::admits_nic_atomic(bool fenced) {
  if (delivered_ < puts_end_) {
    awaited_ = std::max(awaited_, puts_end_);
    return false;
  }
  return !fenced || !requests_.has_open_get();
}

void outbound::reclaim(message_number operation) {
  if (carrier_ != nullptr && carrier_->holds(operation)) {
    host_->drop_link(buffer_taken_back());
  }
}

void outbound::fail_put(message_number put) {
  failed_puts_.push_back({put});
  host_->put_failed(put);
}

void outbound::note_absolution(message_number put, message_number ack) {
  std::erase_if(failed_puts_, [&](const failed_put& each) { return each.absolution < delivered_; });
  if (const auto found = std::ranges::find(failed_puts_, put, &failed_put::put);
      found != failed_puts_.end()) {
    found->absolution = ack;
  }
}

bool outbound::follows_failed_put(message_number operation) const noexcept {
  return std::ranges::any_of(failed_puts_, [&](const failed_put& each) {
    return each.put < operation && operation < each.absolution;
  });
}

operation* outbound::find_waiting(message_number number) {
  const auto found =
      std::partition_point(waiting_.begin(), waiting_.end(),
                           [=](const waiter& each) { return each.place.number < number; });
  return found != waiting_.end() && found->place.number == number ? &found->op : nullptr;
}

void outbound::put_landed(message_number put, bool completes) {
  if (bulk_.remove(put)) {
    offers_.erase_if([put](message_number each) { return each == put; });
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
  withdraw(refused);
  host_->complete(std::move(refused.op), failure{why});
}

void outbound::withdraw(const waiter& entry) {
  reclaim(entry.place.number);
  log_.bury(entry.place.position);
  if (entry.op.kind == operation_kind::put) {
    fail_put(entry.place.number);
  }
  if (bulk_.remove(entry.place.number)) {
    reply(control_frame::of(frame_type::withdrawal, notice_body{entry.place.number, 0}));
  }
}

errc outbound::forbidden_gap(time_point now) const {
  for (const auto& entry : waiting_) {
    if (const auto why = entry.op.forbidden_gap(now); why != errc::none) {
      return why;
    }
  }
  return requests_.forbidden_gap(now);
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
      withdraw(entry);
    }
    host_->complete(std::exchange(entry.op, {}), failure{outcome});
  }
  return earliest;
}

time_point outbound::expire(time_point now) {
  return std::min(
      {expire_among(waiting_, now), requests_.expire(now), expire_among(flushes_, now)});
}

void outbound::abort(const error& cause) {
  complete_delivered();
  bulk_.clear();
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
  return sent_ - delivered_ - (finished_ && delivered_ != sent_ ? 1 : 0);
}

void outbound::trim() {
  room_ = 0;
  log_.trim();
  waiting_.trim();
  flushes_.trim();
  offers_.trim();
  unlogged_.trim();
  bulk_.trim();
  requests_.trim();
}

} // namespace weft::detail
