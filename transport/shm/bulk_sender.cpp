#include "transport/shm/bulk_sender.hpp"

#include <algorithm>
#include <atomic>

#include "memreg/address_space.hpp"

namespace weft::detail {
namespace {

// A smaller piece costs more frames, and a larger one keeps the peer waiting for the first. So only
// a message of four cells or more fills each.
constexpr std::size_t min_piece_bytes = std::size_t{32} << 10U;

// A piece keeps its place in a cache line, which makes both copies quicker.
constexpr std::size_t line_bytes = 64;

// Frames behind a reference wait for its copy, so only this much may be open.
constexpr std::size_t max_unread_bytes = 4 * max_reference_bytes;

std::uint64_t offset_in(const region_entry& region, const_bytes bytes) noexcept {
  return address_range::of(bytes).begin - address_range::of(region.memory->bytes).begin;
}

} // namespace

// Intel's cores hand each other cache lines quickly, and the fewer lines go round, the more of its
// target the reader keeps in its own cache. Elsewhere, taking a line from the reader's cache makes
// the copy several times slower, so the line has to have left that cache first.
bulk_sender::cell_layout bulk_sender::layout_for(mutable_bytes bounce_buffer) noexcept {
#ifdef __x86_64__
  if (__builtin_cpu_is("intel")) {
    return {min_piece_bytes, 8};
  }
#endif
  return {2 * min_piece_bytes, bounce_buffer.size() / (2 * min_piece_bytes + line_bytes)};
}

bool bulk_sender::is_full() const noexcept {
  // With fewer references than cells, the next cell is free.
  return unread_bytes_ >= max_unread_bytes || unread_.size() >= cells_.count;
}

bool bulk_sender::send_next() {
  if (const auto loan = out_->take_unoffered_loan()) {
    offer(*loan);
    return true;
  }
  const auto chunk = out_->peek_chunk(max_reference_bytes);
  if (chunk && !refer_to_region(chunk->first(chunk->data.front().size()))) {
    copy_to_bounce_buffer(*chunk);
  }
  return chunk.has_value();
}

void bulk_sender::offer(const bulk_out::unoffered_loan& loan) {
  auto body = loan_body{.message = loan.id};
  const auto region = regions_->find_mappable(loan.bytes);
  if (const auto slot = region ? slots_->slot_for(region) : std::nullopt) {
    auto& token = *loan.token;
    token = token ? token : region->memory->trailer->begin_loan();
    if (token) {
      body = {loan.id, offset_in(*region, loan.bytes), loan.bytes.size(), token->value, token->word,
              *slot};
    }
  }
  ring_->append({loan_frame, 0, {}, sizeof body}, bytes_of(body));
}

bool bulk_sender::refer_to_region(const outgoing_chunk& chunk) {
  const auto [id, offset] = chunk.place;
  const auto bytes = chunk.data.front();
  if (bytes.size() < min_reference_bytes ||
      (id == unmappable_until_.message && offset < unmappable_until_.offset)) {
    return false;
  }
  const auto region = out_->find(id)->lands_in_region ? nullptr : regions_->find_mappable(bytes);
  const auto slot = region ? slots_->slot_for(region) : std::nullopt;
  if (!slot) {
    unmappable_until_ = {id, offset + bytes.size()};
    return false;
  }
  refer(chunk, offset_in(*region, bytes), *slot);
  return true;
}

void bulk_sender::copy_to_bounce_buffer(const outgoing_chunk& whole) {
  const auto known_bytes = whole.place.offset + whole.data.size();
  const auto chunk = whole.first(known_bytes >= 4 * cells_.bytes ? cells_.bytes : min_piece_bytes);
  const auto offset = next_cell_++ % cells_.count * (cells_.bytes + line_bytes) +
                      address_range::of(chunk.data.front()).begin % line_bytes;
  chunk.data.gather_into(bounce_buffer_.data() + offset);
  refer(chunk, offset, bounce_buffer_slot);
  out_->chunk_returned(chunk.place.message);
}

void bulk_sender::refer(const outgoing_chunk& chunk, std::uint64_t source, std::uint32_t slot) {
  const auto body =
      reference_body{chunk.place, source, static_cast<std::uint32_t>(chunk.data.size()), slot};
  const bool is_lent = slot != bounce_buffer_slot;
  unread_.push({ring_->tail(), chunk.place.message, body.size, is_lent});
  out_->lend_chunk(chunk);
  ring_->append({reference_frame, 0, chunk.header().id, sizeof body}, bytes_of(body));
  unread_bytes_ += body.size;
  lent_ += is_lent ? 1 : 0;
  // One that is no copy counts too, or a reader that keeps up would never let the burst end.
  burst_bytes_ += is_lent ? min_piece_bytes : std::max<std::size_t>(body.size, min_piece_bytes);
}

void bulk_sender::reclaim() {
  while (!unread_.empty() && unread_.front().position < ring_->head()) {
    const auto read = unread_.pop();
    unread_bytes_ -= read.size;
    if (read.is_lent) {
      --lent_;
      out_->chunk_returned(read.message);
    }
  }
}

void bulk_sender::void_references(transfer_id id) noexcept {
  for (auto& each : unread_) {
    if (each.message == id && std::exchange(each.is_lent, false)) {
      --lent_;
      ring_->retype(each.position, void_reference_frame);
    }
  }
  // Before the host reuses the bytes. Pairs with bulk_receiver::copy.
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

} // namespace weft::detail
