#include "transport/protocol/bulk_out.hpp"

#include <algorithm>
#include "base/exhaustion.hpp"

namespace weft::detail {

void bulk_out::add(transfer_id id, large_source source) {
  const auto& added = open_.emplace(id, transfer{std::move(source)}).first->second.source;
  guarded_ += added.guard ? 1U : 0U;
  (is_answer(id) ? reply_bytes_ : copied_bytes_) += added.copied_bytes();
  rendezvous_bytes_ += added.bytes.size();
}

void bulk_out::set_aside(transfer_id id) {
  // A clear-to-send can overtake the deferral.
  if (const auto found = open_.find(id); found != open_.end() && !found->second.next) {
    set_aside_[id] = std::move(found->second);
    open_.erase(found);
  }
}

void bulk_out::bring_back(transfer_id id) {
  if (const auto found = set_aside_.find(id); found != set_aside_.end()) [[unlikely]] {
    persistently([&] { open_[id]; }); // An operation may be ending.
    open_.at(id) = std::move(found->second);
    set_aside_.erase(found);
  }
}

bool bulk_out::remove(transfer_id id) {
  bring_back(id);
  const auto found = open_.find(id);
  if (found == open_.end()) {
    return false;
  }
  if (found->second.chunks_lent != 0) {
    host_->drop_link(buffer_taken_back());
  }
  const auto ended = std::move(found->second.source); // Its owner may be the host's code.
  open_.erase(found);
  rendezvous_bytes_ -= ended.bytes.size();
  guarded_ -= ended.guard ? 1U : 0U;
  (is_answer(id) ? reply_bytes_ : copied_bytes_) -= ended.copied_bytes();
  return true;
}

void bulk_out::clear() {
  while (!open_.empty() || !set_aside_.empty()) {
    remove(open_.empty() ? set_aside_.begin()->first : open_.rbegin()->first);
  }
}

bool bulk_out::handle_clear_to_send(const bulk_place& place) {
  bring_back(place.message);
  const auto found = open_.find(place.message);
  if (found == open_.end()) {
    return true;
  }
  auto& cleared = found->second;
  if (cleared.next || place.offset >= cleared.source.bytes.size()) {
    return false;
  }
  cleared.next = place.offset;
  // It can go back, if the receiver has had to find another buffer.
  resumed_bytes_ += place.offset - std::min(place.offset, cleared.landed);
  cleared.landed = place.offset;
  return true;
}

std::optional<outgoing_chunk> bulk_out::peek_chunk(std::size_t max_bytes) const {
  const auto has_more = [](const auto& each) {
    return each.second.next && *each.second.next < each.second.source.bytes.size();
  };
  auto found =
      std::find_if(open_.lower_bound(answers_turn_ ? answer_id(0) : 0), open_.end(), has_more);
  found = found == open_.end() ? std::ranges::find_if(open_, has_more) : found;
  if (found == open_.end() || chunk_bytes_ >= credit_) {
    return std::nullopt;
  }
  const auto offset = found->second.next.value_or(0);
  const auto rest = found->second.source.bytes.from(offset);
  return outgoing_chunk{{found->first, offset}, rest.first(std::min(rest.size(), max_bytes))};
}

void bulk_out::lend_chunk(const outgoing_chunk& chunk) {
  auto& open = open_.at(chunk.place.message);
  open.next = chunk.place.offset + chunk.data.size();
  ++open.chunks_lent;
  chunk_bytes_ += chunk.data.size();
  answers_turn_ = !is_answer(chunk.place.message);
}

void bulk_out::chunk_returned(transfer_id id) {
  if (const auto found = open_.find(id); found != open_.end() && found->second.chunks_lent != 0) {
    --found->second.chunks_lent;
  }
}

void bulk_out::detach() {
  for (auto& [id, open] : open_) {
    open.next.reset();
    open.chunks_lent = 0;
  }
  chunk_bytes_ = 0;
  credit_ = unlimited;
}

void bulk_out::trim() {
  if (open_.empty()) {
    open_.shrink_to_fit();
  }
}

bool bulk_out::awaits_last_read(transfer_id id) const noexcept {
  const auto found = open_.find(id);
  return found != open_.end() && found->second.chunks_lent != 0 &&
         found->second.next == found->second.source.bytes.size();
}

std::vector<transfer_id> bulk_out::is_recalled() const {
  auto found = std::vector<transfer_id>{};
  for (const auto& [id, open] : open_) {
    if (open.source.guard && open.source.guard->is_recalled()) {
      found.push_back(id);
    }
  }
  return found;
}

} // namespace weft::detail
