#include "memreg/shared_region.hpp"

#include <bit>

namespace weft::detail {

void region_trailer::set(std::uint32_t index, std::uint64_t value) noexcept {
  trailer_layout::word(file_, region_bytes_, index).store(value, std::memory_order_relaxed);
  // Before whatever the host writes next. Pairs with mapped_region::still_has.
  std::atomic_thread_fence(std::memory_order_release);
}

std::shared_ptr<const loan_token> region_trailer::begin_loan() {
  auto token = std::make_shared<loan_token>();
  const auto lock = std::scoped_lock{mutex_};
  if (free_words_.empty()) {
    if (next_word_ == trailer_layout::words) {
      return nullptr;
    }
    free_words_.reserve(std::bit_ceil(next_word_));
    free_words_.push_back(next_word_++);
  }
  token->word = free_words_.back();
  token->value = ++last_value_;
  token->trailer_ = shared_from_this();
  free_words_.pop_back();
  set(token->word, token->value);
  return token;
}

void region_trailer::end_loan(std::uint32_t index) noexcept {
  set(index, 0);
  const auto lock = std::scoped_lock{mutex_};
  free_words_.push_back(index);
}

} // namespace weft::detail
