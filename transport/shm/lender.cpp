#include "transport/shm/lender.hpp"

#include "transport/shm/rendezvous.hpp"

namespace weft::detail {
namespace {

// Below this, two copies cost less than a system call or a round trip.
constexpr std::size_t min_reference_bytes = std::size_t{16} << 10U;

} // namespace

bool lender::lend(const outgoing_chunk& chunk, bool by_address) {
  if (chunk.data.size() < min_reference_bytes) {
    return false;
  }
  auto body = reference_body{chunk.place, address_range::of(chunk.data).begin,
                             static_cast<std::uint32_t>(chunk.data.size()), process_slot};
  const auto region = regions_->find_mappable(chunk.data);
  if (const auto shared = region ? slot_for(region) : std::nullopt) {
    body.slot = *shared;
    body.source -= address_range::of(region->bytes).begin;
  } else if (!by_address) {
    return false;
  }
  out_->lend_chunk(chunk);
  write(control_frame::of(reference_frame, body));
  lent_.push({ring_->tail(), chunk.place.message});
  return true;
}

std::optional<std::uint32_t> lender::slot_for(const std::shared_ptr<const permit>& region) {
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

void lender::reclaim() {
  while (!lent_.empty() && lent_.front().frame_end <= ring_->head()) {
    out_->chunk_returned(lent_.pop().message);
  }
}

bool lender::unshare_one() {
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
