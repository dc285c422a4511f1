#include "transport/verbs/rendezvous_source.hpp"

namespace weft::detail {

result<> rendezvous_source::expose_more() {
  auto& out = session_->out().bulk();
  while (!out.empty()) {
    const auto [rail, max_bytes] = turns_.next(balance_);
    if (!has_room_on(rail)) {
      break;
    }
    auto chunk = out.peek_chunk(std::min(max_bytes, fragment_limit(*rails_, balance_, rail)));
    const bool is_cramped = chunk && cramped_ && cramped_->message == chunk->place.message;
    if (!chunk || (is_cramped && !open_.empty())) {
      break;
    }
    if (is_cramped) {
      chunk = chunk->first(std::min(cramped_->bytes, chunk->data.size()));
    }
    auto& owner = (*rails_)[rail]->owner();
    auto& window = next_window_of(rail);
    if (!window && owner.has_windows()) {
      window = owner.allocate_window();
    }
    auto memory = fragment_memory::prepare(owner, window ? &memory_ : nullptr, chunk->data.front(),
                                           IBV_ACCESS_REMOTE_READ, open_.empty());
    if (!memory && memory.error().code() == errc::memlock_limit && !open_.empty()) {
      break; // The fragment before it will make room.
    }
    if (!memory) {
      return failure{memory.error()};
    }
    const auto covered = chunk->first(memory->size());
    if (memory->size() < chunk->data.front().size()) {
      cramped_ = {chunk->place.message, memory->size()};
    }
    out.lend_chunk(covered);
    turns_.take(balance_, rail, covered.data.size());
    expose(rail, covered, std::move(*memory));
  }
  for (; announced_ < open_.size() && open_[announced_].readable; ++announced_) {
    lane_->queue(packet_kind::exposure, open_[announced_].notification);
  }
  return {};
}

void rendezvous_source::expose(std::size_t rail, const outgoing_chunk& chunk,
                               fragment_memory memory) {
  const auto serial = retired_ + open_.size();
  auto notification =
      exposure{chunk.place, address_range::of(memory.for_the_card()).begin, memory.region().rkey,
               static_cast<std::uint32_t>(chunk.data.size()), rail};
  // On the first rail the notification follows the bind in one queue, and need not wait for it.
  const bool readable = !memory.is_leased() || rail == 0;
  if (memory.is_leased()) {
    notification.key = (*rails_)[rail]->bind(
        *next_window_of(rail), memory.region(), chunk.data.front(), IBV_ACCESS_REMOTE_READ,
        readable ? work{} : work{work::owner::rendezvous_source, serial});
  }
  open_.push({notification, std::move(memory), readable});
  ++exposed_on_[rail];
}

bool rendezvous_source::take_read_done(const_bytes report) {
  if (announced_ == 0) {
    return false;
  }
  const auto& oldest = open_.front();
  if (rails_->size() != 1 && report.size() >= sizeof(read_report)) {
    const auto busy = std::max(load<read_report>(report.data()).busy, duration{});
    balance_.note(oldest.notification.rail, oldest.notification.size, busy);
  }
  closing_ = oldest.memory.is_leased();
  if (closing_) {
    (*rails_)[oldest.notification.rail]->invalidate(oldest.notification.key,
                                                    {work::owner::rendezvous_source, retired_});
  } else {
    retire_oldest();
  }
  return true;
}

void rendezvous_source::finish(std::uint64_t tag) {
  if (std::exchange(open_[tag - retired_].readable, true)) {
    closing_ = false;
    retire_oldest();
  }
}

void rendezvous_source::retire_oldest() {
  const auto oldest = open_.pop().notification; // Popping ends a registration of its own.
  ++retired_on_[oldest.rail];
  ++retired_;
  --announced_;
  session_->out().bulk().chunk_returned(oldest.place.message);
}

} // namespace weft::detail
