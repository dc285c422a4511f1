#include "transport/protocol/bulk_in.hpp"

namespace weft::detail {

void bulk_in::add(transfer_id id, target_buffer target) {
  open_.emplace(id, transfer{std::move(target)});
  may_clear_to_send_ = true;
}

void bulk_in::put_back(transfer_id id, target_buffer target) {
  const auto size = target.bytes.size();
  open_.emplace(id, transfer{std::move(target), size, size, true});
}

bulk_in::transfer* bulk_in::find(transfer_id id) noexcept {
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : &found->second;
}

target_buffer bulk_in::remove(transfer_id id, bool again) {
  auto* open = find(id);
  if (open == nullptr) {
    return {};
  }
  if (open->opened != open->landed || (again && open->cleared)) {
    host_->drop_link(buffer_taken_back());
  }
  auto target = std::move(open->target);
  open_.erase(id);
  return target;
}

std::optional<std::uint64_t> bulk_in::poll_credit() noexcept {
  if (!owes_credit()) {
    return std::nullopt;
  }
  return credit_ = chunk_bytes_ + window_bytes_;
}

std::optional<bulk_place> bulk_in::poll_clear_to_send() {
  if (may_clear_to_send_) {
    for (auto& [id, open] : open_) {
      if (!open.cleared && !open.complete()) {
        open.cleared = true;
        return bulk_place{id, open.landed};
      }
    }
  }
  may_clear_to_send_ = false;
  return std::nullopt;
}

std::optional<mutable_bytes> bulk_in::open_chunk(const bulk_place& place, std::size_t size) {
  chunk_bytes_ += size;
  may_clear_to_send_ = may_clear_to_send_ || owes_credit();
  auto* open = find(place.message);
  if (open == nullptr) {
    return mutable_bytes{};
  }
  const auto rest = open->target.bytes.from(place.offset);
  if (!open->cleared || place.offset != open->opened || size > rest.size()) {
    return std::nullopt;
  }
  open->opened += size;
  return rest.first(size);
}

bool bulk_in::chunk_landed(transfer_id id, std::size_t size) {
  auto* open = find(id);
  if (open == nullptr) {
    return false;
  }
  open->landed += size;
  landed_bytes_ += size;
  return open->complete();
}

void bulk_in::detach() {
  for (auto& [id, open] : open_) {
    open.opened = open.landed;
    open.cleared = false;
  }
  window_bytes_ = chunk_bytes_ = credit_ = 0;
  may_clear_to_send_ = !open_.empty();
}

void bulk_in::trim() {
  if (open_.empty()) {
    open_.shrink_to_fit();
  }
}

} // namespace weft::detail
