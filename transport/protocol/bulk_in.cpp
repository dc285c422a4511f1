#include "transport/protocol/bulk_in.hpp"

#include <limits>

namespace weft::detail {

chunk_ticket bulk_in::new_ticket() noexcept {
  last_ticket_ =
      static_cast<std::uint16_t>(last_ticket_ % std::numeric_limits<std::uint16_t>::max() + 1);
  return chunk_ticket{last_ticket_};
}

void bulk_in::add(transfer_id id, target_buffer target) {
  auto& added = open_.emplace(id, transfer{std::move(target)}).first->second;
  may_clear_to_send_ = true;
  if (const auto early = early_.find(id); !early.empty()) [[unlikely]] {
    added.landed = std::min(early.size(), added.target.bytes.size());
    added.target.bytes.fill_from(early.first(added.landed));
    landed_bytes_ += added.landed;
  }
  early_.remove(id);
  if (id < skipped_below(id)) {
    added.ticket = new_ticket();
  }
}

void bulk_in::put_back(transfer_id id, target_buffer target) {
  const auto size = target.bytes.size();
  open_.emplace(id, transfer{.target = std::move(target), .landed = size, .cleared = true});
}

bulk_in::transfer* bulk_in::find(transfer_id id) noexcept {
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : &found->second;
}

target_buffer bulk_in::remove(transfer_id id, bool again) {
  if (again) {
    skip_chunks_of(id);
  }
  auto* open = find(id);
  if (open == nullptr) {
    early_.remove(id);
    return {};
  }
  if (open->lent_to_card != 0 || (again && open->cleared && !streaming_)) {
    host_->drop_link(buffer_taken_back());
  }
  auto target = std::move(open->target);
  open_.erase(id);
  return target;
}

void bulk_in::skip_chunks_of(transfer_id id) noexcept {
  if (!streaming_) {
    return;
  }
  early_.remove(id);
  skipped_below(id) = std::max(skipped_below(id), id + 1);
  if (auto* open = find(id)) {
    open->ticket = new_ticket();
    open->arriving = 0;
  }
}

std::optional<std::uint64_t> bulk_in::poll_credit() noexcept {
  if (!owes_credit()) {
    return std::nullopt;
  }
  return credit_ = chunk_bytes_ + window_bytes_;
}

std::optional<clear_to_send> bulk_in::poll_clear_to_send() {
  if (may_clear_to_send_) {
    for (auto& [id, open] : open_) {
      // A transfer whose last chunk has begun needs none.
      if (!open.cleared && std::max(open.landed, open.arriving) != open.target.bytes.size()) {
        open.cleared = true;
        return clear_to_send{{id, open.landed}, open.ticket};
      }
    }
  }
  may_clear_to_send_ = false;
  return std::nullopt;
}

std::optional<chunk_room> bulk_in::room_in(transfer& open, const incoming_chunk& chunk) const {
  if (streaming_ && chunk.ticket != open.ticket) {
    return chunk_room{};
  }
  const auto rest = open.target.bytes.from(chunk.place.offset);
  if (!(open.cleared || streaming_) || chunk.place.offset != open.landed + open.lent_to_card ||
      chunk.size > rest.size()) {
    return std::nullopt;
  }
  open.arriving = chunk.place.offset + chunk.size;
  return rest.first(chunk.size).as_part_of(open.target.bytes.size());
}

chunk_room bulk_in::room_without_buffer(const incoming_chunk& chunk, bool may_get_one) {
  if (!streaming_ || !may_get_one) {
    return {};
  }
  const auto id = chunk.place.message;
  const auto room =
      chunk.ticket == chunk_ticket::unasked ? early_.room_for(chunk) : mutable_bytes{};
  if (room.empty()) { // What was kept of the message stays, and it is asked for from there.
    skipped_below(id) = std::max(skipped_below(id), id + 1);
  }
  return chunk_room{room};
}

bool bulk_in::chunk_landed(transfer_id id, std::size_t size) {
  auto* open = find(id);
  if (open == nullptr) {
    early_.note_landed(id, size);
    return false;
  }
  open->landed += size;
  open->lent_to_card -= std::min(open->lent_to_card, size);
  landed_bytes_ += size;
  return open->complete();
}

void bulk_in::detach() {
  for (auto& [id, open] : open_) {
    open.arriving = open.lent_to_card = 0;
    open.ticket = chunk_ticket::unasked;
    open.cleared = false;
  }
  early_.clear();
  skipped_below_ = {};
  window_bytes_ = chunk_bytes_ = credit_ = 0;
  may_clear_to_send_ = !open_.empty();
  streaming_ = false;
}

void bulk_in::trim() {
  if (open_.empty()) {
    open_.shrink_to_fit();
  }
}

} // namespace weft::detail
