#include "transport/verbs/piece_reader.hpp"

namespace weft::detail {

bool piece_reader::take(const exposure& source) {
  if (source.size == 0 || source.size > piece_bytes ||
      open_.size() + finished_.size() == max_pieces) {
    return session_->violation("an exposure past the limits");
  }
  const auto target = session_->open_chunk(source.place, source.size);
  if (!target || target->empty()) {
    return session_->violation("an exposure of a withdrawn message");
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
    if (next.memory) {
      continue;
    }
    auto memory =
        piece_memory::prepare(pair_->owner(), &memory_, next.target, IBV_ACCESS_LOCAL_WRITE);
    if (!memory && memory.error().code() == errc::memlock_limit && index != 0) {
      break; // The piece before it will make room.
    }
    posted = std::move(memory).and_then([&](piece_memory&& pinned) {
      return pair_->read(next.target, next.memory.emplace(std::move(pinned)).region(),
                         next.source.address, next.source.key);
    });
  }
  return posted;
}

void piece_reader::finish() {
  const auto source = open_.pop().source;
  finished_.push(source);
  session_->in().chunk_landed(source.place.message, source.size);
}

} // namespace weft::detail
