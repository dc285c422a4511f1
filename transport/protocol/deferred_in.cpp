#include "transport/protocol/deferred_in.hpp"

#include <cstdint>
#include <utility>

#include "base/assert.hpp"

namespace weft::detail {

void deferred_in::add(message_number message) {
  open_.insert(message);
  incoming_bulk_->skip_chunks_of(message);
  replies_->reply(control_frame::of(frame_type::deferral, outcome_body{message, 0}));
}

void deferred_in::fetch(message_number message, target_buffer target) {
  if (contains(message) && !target.guard->is_recalled()) {
    WEFT_ASSERT(!waiting_.contains(message) && incoming_bulk_->find(message) == nullptr);
    waiting_.emplace(message, std::move(target));
    start_transfers();
  }
}

void deferred_in::start_transfers() {
  for (; transfers_ < max_transfers && !waiting_.empty(); ++transfers_) {
    auto next = waiting_.extract(waiting_.begin());
    incoming_bulk_->add(next.key(), std::move(next.mapped()));
  }
}

void deferred_in::resolve(message_number message, errc outcome) {
  if (open_.erase(message) != 0) {
    replies_->reply(control_frame::of(frame_type::resolution,
                                      outcome_body{message, static_cast<std::uint64_t>(outcome)}));
  }
}

void deferred_in::handle_landed(message_number message) {
  auto landed = incoming_bulk_->remove(message);
  --transfers_;
  resolve(message, errc::none);
  start_transfers();
  target_->serve_fetched(landed);
}

void deferred_in::stop_fetching(message_number message, bool again) {
  if (waiting_.erase(message) == 0 && incoming_bulk_->find(message) != nullptr) {
    --transfers_;
    incoming_bulk_->remove(message, again);
    start_transfers();
  }
}

bool deferred_in::handle_cancel(message_number message) {
  if (incoming_bulk_->is_being_written(message)) {
    return false; // A sender that takes back lent bytes drops the link first.
  }
  open_.erase(message);
  target_->forget(message);
  stop_fetching(message, false);
  return true;
}

void deferred_in::take_back(message_number message) {
  const auto waiting = waiting_.find(message);
  const auto* moving = contains(message) ? incoming_bulk_->find(message) : nullptr;
  const auto* target = waiting != waiting_.end() ? &waiting->second
                       : moving != nullptr       ? &moving->target
                                                 : nullptr;
  if (target != nullptr && target->guard->is_recalled()) {
    stop_fetching(message, true);
  }
}

} // namespace weft::detail
