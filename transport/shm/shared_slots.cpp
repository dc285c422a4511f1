#include "transport/shm/shared_slots.hpp"

#include <bitset>

#include "transport/shm/rendezvous.hpp"

namespace weft::detail {

std::uint32_t shared_slots::take_number() {
  const auto slots = named_ ? named_slots : plain_slots;
  if (by_generation_.size() == slots.count) {
    const auto number = slots.first + replaced_++ % slots.count;
    std::erase_if(by_generation_,
                  [number](const auto& each) { return each.second.number == number; });
    return number;
  }
  auto used = std::bitset<named_slots.count>{};
  for (const auto& [generation, each] : by_generation_) {
    used.set(each.number - slots.first);
  }
  std::uint32_t index = 0;
  while (used[index]) {
    ++index;
  }
  return slots.first + index;
}

std::optional<std::uint32_t> shared_slots::slot_for(
    const std::shared_ptr<const region_entry>& region) {
  const auto& named = region->named;
  if (const auto found = by_generation_.find(named.generation); found != by_generation_.end()) {
    return found->second.number;
  }
  while (!unread_.empty() && unread_.front() <= ring_->head()) {
    unread_.drop_front();
  }
  if (unread_.size() == max_unread_shares || !pass_file(*socket_, region->memory->file)) {
    return std::nullopt;
  }
  unshare_gone();
  const auto number = take_number();
  by_generation_.emplace(named.generation, slot{region, number});
  if (named_) {
    const auto body = named_share_body{number, remote_range::of(named, 0, named.length)};
    ring_->append({named_share_frame, 0, {}, sizeof body}, bytes_of(body));
  } else {
    const auto body = share_body{number, trailer_layout::file_bytes(named.length)};
    ring_->append({share_frame, 0, {}, sizeof body}, bytes_of(body));
  }
  unread_.push(ring_->tail());
  return number;
}

void shared_slots::unshare_gone() {
  std::erase_if(by_generation_, [this](const auto& each) {
    if (const auto region = each.second.region.lock(); region && !region->revoked) {
      return false;
    }
    const auto body = share_body{each.second.number, 0};
    ring_->append({share_frame, 0, {}, sizeof body}, bytes_of(body));
    return true;
  });
}

} // namespace weft::detail
