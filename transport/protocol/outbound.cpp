#include "transport/protocol/outbound.hpp"

#include <algorithm>
#include <utility>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

// The part of the log that messages may not use, so that replies get out when messages cannot.
constexpr std::size_t reply_reserve_bytes = 4096;

errc rejection_code(std::uint64_t code) {
  for (const auto known : {errc::no_handler, errc::handler_failed, errc::message_too_large}) {
    if (code == static_cast<std::uint64_t>(known)) {
      return known;
    }
  }
  return errc::refused;
}

} // namespace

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

void outbound::commit(message_id id, std::size_t size, operation waiting) {
  waiting_.push({std::move(waiting), sent_ + 1, log_.tail()});
  commit(id, size, frame_flag::confirm);
}

bool outbound::can_offer(bool copied) {
  return can_track() && transfers_.size() < max_open_offers &&
         (!copied || copied_bytes_ <= log_.capacity()) && reserve(sizeof(offer_body)) != nullptr;
}

void outbound::offer(message_id id, large_source source, operation waiting) {
  const auto body = offer_body{source.bytes.size()};
  copied_bytes_ += source.owner ? body.size : 0;
  transfers_.push({sent_, std::move(source)});
  if (waiting.tracked()) {
    waiting_.push({std::move(waiting), sent_ + 1, log_.tail()});
  }
  log_.append({frame_type::offer, frame_flag::confirm, id, sizeof body}, bytes_of(body));
  account(sizeof body, body.size);
}

void outbound::flush(operation waiting) {
  waiting_.push({std::move(waiting), sent_, log_.tail()});
  if (!all_delivered()) {
    awaited_ = sent_;
  }
}

bool outbound::writable() const noexcept {
  return message_room() >= max_frame_bytes && can_track() && transfers_.size() < max_open_offers &&
         copied_bytes_ <= log_.capacity();
}

void outbound::finish(bool leaving) {
  const auto flags =
      static_cast<std::uint8_t>(frame_flag::confirm | (leaving ? frame_flag::leaving : 0));
  finished_ = true;
  ++sent_;
  reply({{frame_type::finish, flags, {}, 0}}); // It needs no credit, so it takes the replies' way.
}

void outbound::reply(const control_frame& frame) {
  unlogged_.push(frame);
  room_ = 0;
  release_log();
}

void outbound::release_log() {
  log_.release(std::min(reported_.received, link_floor_));
  while (!unlogged_.empty() && log_.room() >= sizeof(control_frame)) {
    log_.append(unlogged_.front().header, unlogged_.front().body());
    unlogged_.pop();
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

bool outbound::handle_rejection(message_id id, const notice_body& notice) {
  if (notice.message < delivered_ || notice.message >= sent_) {
    return false;
  }
  // Rejections come in order, so all before this one were delivered.
  ++rejections_;
  retire_transfers(notice.message + 1);
  delivered_ = notice.message;
  complete_delivered();

  delivered_ = notice.message + 1;
  const bool awaited =
      !waiting_.empty() && waiting_.front().until == delivered_ && waiting_.front().op.id;
  auto rejected = awaited ? waiting_.pop().op : operation{.id = id};
  if (!awaited || rejected.tracked()) { // Otherwise it has expired, and had its one completion.
    host_->complete(std::move(rejected), fail(rejection_code(notice.code)));
  }
  apply_reported();
  return true;
}

void outbound::apply_reported() {
  // A status can overtake the rejections that it counts. Until they are here, it cannot tell which
  // messages succeeded.
  if (reported_.rejections <= rejections_) {
    delivered_ = std::max(delivered_, reported_.delivered);
    retire_transfers(delivered_);
  }
  complete_delivered();
}

void outbound::complete_delivered() {
  while (!waiting_.empty() && waiting_.front().until <= delivered_) {
    if (auto ended = waiting_.pop().op; ended.tracked()) {
      host_->complete(std::move(ended), {});
    }
  }
}

outbound::transfer* outbound::find_transfer(message_number number) {
  const auto found = std::ranges::find(transfers_, number, &transfer::number);
  return found == transfers_.end() ? nullptr : &*found;
}

void outbound::release_source(transfer& ended) {
  if (ended.chunks_lent != 0) {
    host_->drop_link({errc::link_lost, "the link was dropped to take a message's buffer back"});
  }
  copied_bytes_ -= ended.source.owner ? ended.source.bytes.size() : 0;
  ended.source = {};
}

void outbound::retire_transfers(message_number delivered) {
  while (!transfers_.empty() && transfers_.front().number < delivered) {
    release_source(transfers_.front());
    transfers_.pop();
  }
}

bool outbound::handle_pull(const bulk_place& place) {
  auto* pulled = find_transfer(place.message);
  if (pulled == nullptr) {
    return place.message < delivered_; // Withdrawn, and a rejection has overtaken the pull.
  }
  if (pulled->next || place.offset < pulled->landed) {
    return false;
  }
  pulled->next = place.offset;
  resumed_bytes_ += place.offset - std::exchange(pulled->landed, place.offset);
  return pulled->source.bytes.empty() || place.offset < pulled->source.bytes.size();
}

std::optional<outgoing_chunk> outbound::peek_chunk(std::size_t max_bytes) const {
  for (const auto& open : transfers_) {
    if (open.next && *open.next < open.source.bytes.size()) {
      const auto rest = open.source.bytes.subspan(*open.next);
      return outgoing_chunk{{open.number, *open.next},
                            rest.first(std::min(rest.size(), max_bytes))};
    }
  }
  return std::nullopt;
}

void outbound::lend_chunk(const outgoing_chunk& chunk) {
  auto* open = find_transfer(chunk.place.message);
  open->next = chunk.place.offset + chunk.data.size();
  ++open->chunks_lent;
}

void outbound::chunk_returned(message_number message) {
  if (auto* open = find_transfer(message); open != nullptr && open->chunks_lent != 0) {
    --open->chunks_lent;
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
  log_.release(reported_.received);
  for (auto& open : transfers_) {
    open.next.reset();
    open.chunks_lent = 0;
  }
}

errc outbound::verdict(const waiter& entry) const noexcept {
  // A frame gets its number when it is published, which is when a link may first carry it.
  return entry.position >= log_.published() ? errc::not_sent : errc::outcome_unknown;
}

void outbound::withdraw(const waiter& entry) {
  const auto number = entry.until - 1;
  log_.bury(entry.position);
  if (auto* open = find_transfer(number)) {
    release_source(*open);
    reply(control_frame::of(frame_type::withdrawal, notice_body{number, 0}));
  }
}

errc outbound::forbidden_gap(time_point now) const {
  for (const auto& entry : waiting_) {
    if (const auto why = entry.op.forbidden_gap(now); why != errc::none) {
      return why;
    }
  }
  return errc::none;
}

time_point outbound::expire(time_point now) {
  auto earliest = never;
  // By index, because a completion may send and so grow the queue.
  for (std::size_t index = 0, count = waiting_.size(); index < count; ++index) {
    auto& entry = waiting_[index];
    const auto why = entry.op.overdue(now);
    if (why == errc::none || entry.op.forbidden_gap(now) != errc::none) {
      earliest = std::min(earliest, entry.op.deadline());
      continue;
    }
    auto outcome = error{why};
    if (entry.op.id) {
      outcome = because(verdict(entry), outcome);
      withdraw(entry);
    }
    auto ended = std::exchange(entry.op, {});
    entry.op.id = ended.id;
    host_->complete(std::move(ended), failure{outcome});
  }
  return earliest;
}

void outbound::abort(const error& cause) {
  complete_delivered();
  retire_transfers(sent_);
  while (!waiting_.empty()) {
    auto entry = waiting_.pop();
    if (entry.op.done) {
      const auto code = entry.op.id ? verdict(entry) : errc::outcome_unknown;
      host_->complete(std::move(entry.op), failure{because(code, cause)});
    }
  }
}

std::uint64_t outbound::unconfirmed() const noexcept {
  return sent_ - delivered_ - (finished_ && !all_delivered() ? 1 : 0);
}

void outbound::trim() {
  room_ = 0;
  log_.trim();
  waiting_.trim();
  transfers_.trim();
  unlogged_.trim();
}

} // namespace weft::detail
