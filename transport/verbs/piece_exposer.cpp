#include "transport/verbs/piece_exposer.hpp"

namespace weft::detail {

result<> piece_exposer::expose_more() {
  auto& out = session_->out().bulk();
  while (open_.size() < max_pieces && pair_->can_bind_and_send()) {
    const auto chunk = out.peek_chunk(std::min(piece_bytes, pair_->max_read_bytes()));
    if (!chunk) {
      break;
    }
    auto& window = windows_.at(exposed_count_ % max_pieces);
    if (!window && pair_->can_use_windows()) {
      window = pair_->owner().allocate_window();
    }
    auto memory = piece_memory::prepare(pair_->owner(), window ? &memory_ : nullptr, chunk->data,
                                        IBV_ACCESS_REMOTE_READ, open_.empty());
    if (!memory && memory.error().code() == errc::memlock_limit && !open_.empty()) {
      break; // The piece before it will make room.
    }
    auto sent = std::move(memory).and_then([&](piece_memory&& pinned) {
      const auto covered = outgoing_chunk{chunk->place, chunk->data.first(pinned.size())};
      out.lend_chunk(covered);
      return expose(covered, std::move(pinned));
    });
    if (!sent) {
      return sent;
    }
  }
  return {};
}

result<> piece_exposer::expose(const outgoing_chunk& chunk, piece_memory memory) {
  auto& window = windows_.at(exposed_count_++ % max_pieces);
  auto notice = exposure{chunk.place, address_range::of(chunk.data).begin, memory.region().rkey,
                         static_cast<std::uint32_t>(chunk.data.size())};
  auto added = piece{chunk.place.message, std::move(memory)};
  auto bound = result<>{};
  if (added.memory.is_leased()) {
    bound = pair_->bind(*window, added.memory.region(), chunk.data);
    added.window_key = notice.key = window->rkey;
    notice.is_window = 1;
  }
  open_.push(std::move(added));
  return bound.and_then([&] { return pair_->send(packet_kind::exposure, bytes_of(notice)); });
}

bool piece_exposer::finish(std::optional<std::uint32_t> invalidated) {
  if (open_.empty() || open_.front().window_key != invalidated) {
    return false;
  }
  const auto message = open_.pop().message; // Popping ends a registration of its own.
  session_->out().bulk().chunk_returned(message);
  return true;
}

} // namespace weft::detail
