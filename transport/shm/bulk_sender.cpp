#include "transport/shm/bulk_sender.hpp"

#include "transport/shm/rendezvous.hpp"

namespace weft::detail {
namespace {

// Frames behind a reference wait for its copy, so only this much may be open.
constexpr std::size_t max_unread_bytes = 4 * max_reference_bytes;

// With this much to do, the peer will not run out while one more copy is made.
constexpr std::size_t ample_bytes = std::size_t{128} << 10U;

// Once in this many bytes, a fragment goes the slower way, so that the peer sees it change.
constexpr std::size_t trial_interval_bytes = std::size_t{8} << 20U;

outgoing_chunk start_of(const outgoing_chunk& chunk, std::size_t size) noexcept {
  return {chunk.place, chunk.data.first(std::min(chunk.data.size(), size))};
}

} // namespace

bool bulk_sender::send_chunk(heap_reads reads) {
  const auto chunk = out_->peek_chunk(max_reference_bytes);
  if (!chunk || unread_bytes_ >= max_unread_bytes || loans_.full()) {
    return false;
  }
  if (chunk->data.size() < min_reference_bytes) {
    copy_to_ring(*chunk);
    return true;
  }
  if (out_->find(chunk->place.message)->lands_in_region) {
    copy_to_bounce_buffer(*chunk);
    return true;
  }
  const auto address = address_range::of(chunk->data).begin;
  const auto region = regions_->find_mappable(chunk->data);
  if (const auto shared = region ? slot_for(region) : std::nullopt) {
    refer(*chunk, address - address_range::of(region->bytes).begin, *shared);
  } else {
    send_from_heap(*chunk, reads);
  }
  return true;
}

void bulk_sender::send_from_heap(const outgoing_chunk& chunk, heap_reads reads) {
  const auto before = unread_bytes_;
  const auto by_address = [&](std::size_t size) {
    refer(start_of(chunk, size), address_range::of(chunk.data).begin, process_slot);
  };
  if (reads == heap_reads::forbidden) {
    copy_to_bounce_buffer(chunk);
  } else if (bytes_since_trial_ >= trial_interval_bytes) {
    bytes_since_trial_ = 0;
    reads == heap_reads::quicker ? copy_to_bounce_buffer(chunk) : by_address(ample_bytes);
  } else if (reads == heap_reads::quicker || peer_ran_dry_) {
    by_address(max_reference_bytes);
  } else {
    unread_bytes_ < ample_bytes ? by_address(2 * ample_bytes) : copy_to_bounce_buffer(chunk);
  }
  bytes_since_trial_ += unread_bytes_ - before;
}

void bulk_sender::refer(const outgoing_chunk& chunk, std::uint64_t source, std::uint32_t in_slot) {
  const auto size = static_cast<std::uint32_t>(chunk.data.size());
  out_->lend_chunk(chunk);
  write(control_frame::of(reference_frame, reference_body{chunk.place, source, size, in_slot}));
  loans_.push_back({ring_->tail(), chunk.place.message, size, in_slot == bounce_buffer_slot});
  unread_bytes_ += size;
  // One that is no copy counts too, or a reader that keeps up would never let the burst end.
  burst_bytes_ += in_slot == bounce_buffer_slot ? size : cell_bytes;
}

void bulk_sender::copy_to_bounce_buffer(const outgoing_chunk& whole) {
  const auto chunk = start_of(whole, cell_bytes);
  const auto offset = next_cell_++ * cell_bytes % bounce_buffer_.size();
  copy_bytes(bounce_buffer_.data() + offset, chunk.data);
  refer(chunk, offset, bounce_buffer_slot);
  out_->chunk_returned(chunk.place.message);
}

void bulk_sender::copy_to_ring(const outgoing_chunk& chunk) {
  out_->lend_chunk(chunk);
  store(ring_->next_body(), chunk.place);
  copy_bytes(ring_->next_body() + sizeof chunk.place, chunk.data);
  ring_->commit(chunk.header());
  out_->chunk_returned(chunk.place.message);
  burst_bytes_ += frame_bytes(chunk.header().size);
}

std::optional<std::uint32_t> bulk_sender::slot_for(
    const std::shared_ptr<const region_entry>& region) {
  for (std::uint32_t number = 0; number < share_slots; ++number) {
    if (slots_.at(number).region.lock() == region) {
      return number;
    }
  }
  if (!pass_file(*socket_, region->memory->file)) {
    return std::nullopt;
  }
  const auto number = shares_++ % share_slots;
  slots_.at(number) = {region, true};
  write(control_frame::of(share_frame, share_body{number, region->bytes.size()}));
  return number;
}

void bulk_sender::reclaim() {
  while (!loans_.empty() && loans_.front().frame_end <= ring_->head()) {
    const auto ended = loans_.front();
    loans_.pop_front();
    unread_bytes_ -= ended.size;
    if (!ended.bounced) {
      out_->chunk_returned(ended.message);
    }
  }
}

bool bulk_sender::unshare_one() {
  for (std::uint32_t number = 0; number < share_slots; ++number) {
    if (auto& each = slots_.at(number); each.mapped && each.region.expired()) {
      each = {};
      write(control_frame::of(share_frame, share_body{number, 0}));
      return true;
    }
  }
  return false;
}

} // namespace weft::detail
