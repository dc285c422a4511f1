#include "transport/verbs/piece_reader.hpp"

namespace weft::detail {

bool piece_reader::take(const exposure& source) {
  if (source.size == 0 || source.size > piece_bytes ||
      open_.size() + finished_.size() == max_pieces) {
    return session_->violation("an exposure past the limits");
  }
  const auto target = session_->open_chunk(source.place, source.size);
  if (!target || target->empty()) {
    return session_->break_link({errc::link_lost, "the link was dropped to take a buffer back"});
  }
  open_.push({source, *target});
  return true;
}

result<> piece_reader::post_more() {
  auto posted = result<>{};
  while (posted && !finished_.empty() && pair_->can_send()) {
    const auto source = finished_.pop();
    posted = source.is_window != 0 ? pair_->send_invalidation(source.key)
                                   : pair_->send(packet_kind::read_done, {});
  }
  for (std::size_t index = 0; posted && index < open_.size() && pair_->can_read(); ++index) {
    auto& next = open_[index];
    if (index != 0 && open_.front().memory->size() != open_.front().target.size()) {
      break; // The first is being read in parts, and reads complete in order.
    }
    if (next.memory) {
      continue;
    }
    auto memory = piece_memory::prepare(pair_->owner(), &memory_, next.target,
                                        IBV_ACCESS_LOCAL_WRITE, index == 0);
    if (!memory && memory.error().code() == errc::memlock_limit && index != 0) {
      break; // The piece before it will make room.
    }
    posted = std::move(memory).and_then([&](piece_memory&& pinned) {
      const auto& held = next.memory.emplace(std::move(pinned));
      const auto done = next.source.size - next.target.size();
      return pair_->read(next.target.first(held.size()), held.region(), next.source.address + done,
                         next.source.key);
    });
  }
  return posted;
}

void piece_reader::finish() {
  auto& oldest = open_.front();
  const auto message = oldest.source.place.message;
  const auto size = oldest.memory->size();
  oldest.memory.reset();
  oldest.target = oldest.target.subspan(size);
  if (oldest.target.empty()) {
    finished_.push(open_.pop().source);
  }
  session_->chunk_landed(message, size);
}

} // namespace weft::detail
