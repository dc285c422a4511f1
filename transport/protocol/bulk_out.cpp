#include "transport/protocol/bulk_out.hpp"

#include <algorithm>

#include "base/assert.hpp"
#include "base/exhaustion.hpp"

namespace weft::detail {

void bulk_out::add(transfer_id id, large_source source, bool is_announced) {
  auto& added = open_.emplace(id, transfer{std::move(source)}).first->second;
  const auto& bytes = added.source.bytes;
  added.sent.may_go_unasked = streaming_ && is_announced &&
                              !(offers_loans_ && added.source.is_loan) &&
                              !(peer_defers_ && added.source.may_be_deferred);
  if (added.source.guard) {
    ++guarded_;
    guarded_spans_ += bytes.span_count();
  }
  (is_answer(id) ? reply_bytes_ : copied_bytes_) += added.source.copied_bytes();
  rendezvous_bytes_ += bytes.size();
}

void bulk_out::end_unasked(transfer& open) noexcept {
  if (std::exchange(open.sent.may_go_unasked, false)) {
    WEFT_ASSERT(open.sent.next <= unasked_bytes_);
    unasked_bytes_ -= open.sent.next;
  }
}

void bulk_out::set_aside(transfer_id id) {
  // A clear-to-send can overtake the deferral.
  if (const auto found = open_.find(id); found != open_.end() && !found->second.sent.cleared) {
    peer_defers_ = peer_defers_ || found->second.source.may_be_deferred;
    auto& kept = set_aside_[id];
    end_unasked(found->second);
    kept = std::move(found->second);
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
  if (found->second.sent.chunks_lent != 0 && (carrier_ == nullptr || !carrier_->give_back(id))) {
    host_->drop_link(buffer_taken_back());
  }
  end_unasked(found->second);
  const auto ended = std::move(found->second.source); // Its owner may be the host's code.
  open_.erase(found);
  rendezvous_bytes_ -= ended.bytes.size();
  if (ended.guard) {
    --guarded_;
    guarded_spans_ -= ended.bytes.span_count();
  }
  (is_answer(id) ? reply_bytes_ : copied_bytes_) -= ended.copied_bytes();
  return true;
}

void bulk_out::clear() {
  while (!open_.empty() || !set_aside_.empty()) {
    remove(open_.empty() ? set_aside_.begin()->first : open_.rbegin()->first);
  }
}

bool bulk_out::handle_clear_to_send(const clear_to_send& asked) {
  const auto [id, offset] = asked.place;
  const bool was_set_aside = set_aside_.contains(id);
  bring_back(id);
  const auto found = open_.find(id);
  if (found == open_.end()) {
    return true;
  }
  auto& open = found->second;
  const bool starts_over = streaming_ && asked.ticket != chunk_ticket::unasked;
  if ((open.sent.cleared && !starts_over) || offset >= open.source.bytes.size()) {
    return false;
  }
  const bool goes_on = open.sent.may_go_unasked && !starts_over;
  end_unasked(open);
  open.sent.cleared = true;
  if (!goes_on) {
    open.sent.next = offset; // It can go back, if the receiver has had to find another buffer.
    open.sent.ticket = starts_over ? asked.ticket : chunk_ticket::unasked;
  }
  peer_defers_ = peer_defers_ && (was_set_aside || !open.source.may_be_deferred);
  resumed_bytes_ += offset - std::min(offset, open.landed);
  open.landed = offset;
  return true;
}

std::uint64_t bulk_out::sendable_bytes(const transfer& open) const noexcept {
  const auto left = open.source.bytes.size() - open.sent.next;
  if (open.sent.may_go_unasked) {
    return std::min(left, window_bytes_ - std::min(window_bytes_, unasked_bytes_));
  }
  return open.sent.cleared ? left : 0;
}

std::optional<outgoing_chunk> bulk_out::peek_chunk(std::size_t max_bytes) const {
  const auto has_more = [this](const auto& each) { return sendable_bytes(each.second) != 0; };
  auto found =
      std::find_if(open_.lower_bound(answers_turn_ ? answer_id(0) : 0), open_.end(), has_more);
  found = found == open_.end() ? std::ranges::find_if(open_, has_more) : found;
  if (found == open_.end() || chunk_bytes_ >= credit_) {
    return std::nullopt;
  }
  const auto& [id, open] = *found;
  const auto data =
      open.source.bytes.from(open.sent.next).first(std::min(sendable_bytes(open), max_bytes));
  return outgoing_chunk{
      {id, open.sent.next}, streaming_ ? data : data.first_spans(1), open.sent.ticket};
}

void bulk_out::lend_chunk(const outgoing_chunk& chunk) {
  auto& sent = open_.at(chunk.place.message).sent;
  WEFT_ASSERT(sent.next == chunk.place.offset);
  sent.next += chunk.data.size();
  ++sent.chunks_lent;
  unasked_bytes_ += sent.may_go_unasked ? chunk.data.size() : 0;
  chunk_bytes_ += chunk.data.size();
  answers_turn_ = !is_answer(chunk.place.message);
}

void bulk_out::chunk_returned(transfer_id id) noexcept {
  const auto returned_to = [id](auto& transfers) {
    const auto found = transfers.find(id);
    if (found != transfers.end() && found->second.sent.chunks_lent != 0) {
      --found->second.sent.chunks_lent;
    }
    return found != transfers.end();
  };
  if (!returned_to(open_)) {
    returned_to(set_aside_);
  }
}

std::optional<bulk_out::unoffered_loan> bulk_out::take_unoffered_loan() noexcept {
  for (auto& [id, open] : open_) {
    if (offers_loans_ && open.source.is_loan && !std::exchange(open.sent.offered, true)) {
      return unoffered_loan{id, open.source.bytes.from(0).front(), &open.token};
    }
  }
  return std::nullopt;
}

void bulk_out::detach() {
  for (auto& [id, open] : open_) {
    open.sent = {};
  }
  for (auto& [id, deferred] : set_aside_) {
    deferred.sent = {};
  }
  carrier_ = nullptr;
  chunk_bytes_ = unasked_bytes_ = 0;
  credit_ = unlimited;
  window_bytes_ = min_window_bytes;
  streaming_ = offers_loans_ = false;
}

void bulk_out::trim() {
  if (open_.empty()) {
    open_.shrink_to_fit();
  }
}

bool bulk_out::awaits_last_read(transfer_id id) const noexcept {
  const auto found = open_.find(id);
  return found != open_.end() && found->second.sent.chunks_lent != 0 &&
         found->second.sent.next == found->second.source.bytes.size();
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
