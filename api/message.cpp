#include <weft/message.hpp>

#include <utility>

#include "runtime/session/delivery.hpp"
#include "runtime/session/loan_state.hpp"

namespace weft {

payload::payload(payload&& other) noexcept {
  *this = std::move(other);
}

payload& payload::operator=(payload&& other) noexcept {
  owner_ = std::exchange(other.owner_, nullptr);
  headroom_ = std::exchange(other.headroom_, {});
  bytes_ = std::exchange(other.bytes_, {});
  return *this;
}

void payload::release_from_budget() const {
  detail::memory_budget::hand_over(owner_);
}

payload message::retain() const {
  return parts_->source->retain(parts_->bytes);
}

loan message::borrow() const {
  return parts_->source->borrow(parts_->bytes);
}

std::span<const std::byte> loan::bytes() const noexcept {
  return state_ ? state_->bytes() : std::span<const std::byte>{};
}

bool loan::is_in_place() const noexcept {
  return state_ && state_->lent();
}

void loan::release_from_budget() const {
  if (state_) {
    state_->copy().release_from_budget();
  }
}

bool loan::is_intact() const noexcept {
  return !is_in_place() || state_->lent()->is_intact();
}

} // namespace weft
