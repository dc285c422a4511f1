#include "memreg/budget.hpp"

#include <sys/mman.h>

#include <memory>
#include <utility>

#include "base/assert.hpp"
#include "base/exhaustion.hpp"
#include "base/fork.hpp"

namespace weft::detail {
namespace {

// What the allocator, the owner's control block and a place in a subscriber's queue take, so that
// empty payloads are not free.
constexpr std::size_t overhead_bytes = 176;

/// A large block is fresh memory, and faulting it in page by page costs more than filling it.
void ask_for_huge_pages(void* block, std::size_t size) noexcept {
  constexpr auto huge_page_bytes = std::size_t{2} << 20U;
  if (size >= 2 * huge_page_bytes && std::align(huge_page_bytes, 1, block, size) != nullptr) {
    ::madvise(block, size / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE); // Only advice.
  }
}

} // namespace

struct memory_budget::refund {
  void operator()(std::byte* block) const {
    ::operator delete(block);
    if (budget && !made.is_inherited()) {
      budget->release(charge);
    }
  }

  std::shared_ptr<memory_budget> budget; ///< Null after hand_over().
  std::size_t charge;
  process_stamp made{};
};

std::shared_ptr<std::byte> memory_budget::allocate(std::size_t size, std::size_t kept_beside) {
  const auto may_fail = fallible_section{};
  auto* memory = static_cast<std::byte*>(::operator new(size));
  ask_for_huge_pages(memory, size);
  const auto charge = size + kept_beside + overhead_bytes;
  take(charge);
  return std::shared_ptr<std::byte>{memory, refund{shared_from_this(), charge}};
}

budget_charge memory_budget::charge(std::size_t size) {
  auto made = budget_charge{};
  made.budget_ = shared_from_this();
  made.bytes_ = size + overhead_bytes;
  take(made.bytes_);
  return made;
}

budget_charge::~budget_charge() {
  if (budget_) {
    budget_->release(bytes_);
  }
}

void memory_budget::take(std::size_t size) {
  if (used_bytes_.fetch_add(size) == 0) {
    overdraft_bytes_ = 0;
  }
  if (total_) {
    total_->charge(size);
  }
  if (!waiting_) {
    stop_waiting(); // It has had its turn.
  }
}

bool memory_budget::allocated(const std::shared_ptr<void>& memory) noexcept {
  return std::get_deleter<refund>(memory) != nullptr;
}

void memory_budget::hand_over(const std::shared_ptr<void>& memory) {
  if (auto* due = std::get_deleter<refund>(memory);
      due != nullptr && due->budget && !due->made.is_inherited()) {
    std::exchange(due->budget, nullptr)->release(due->charge);
  }
}

bool memory_budget::admits(std::size_t size) const noexcept {
  return size <= std::max(limit_bytes_, oversize_bytes_) &&
         (!total_ || size <= total_->limit_bytes());
}

bool memory_budget::fits_optional(std::size_t size) const noexcept {
  if (size > limit_bytes_ || used_bytes_ > limit_bytes_ - size) {
    return false;
  }
  return !total_ ||
         total_->is_free_for(size + (total_->used_bytes() != 0 ? total_->limit_bytes() / 8 : 0));
}

bool memory_budget::fits_or_wait(std::size_t size, const std::function<void()>& wake) {
  if (!fits_own_limit_or_wait(size, wake) || !admits(size)) {
    stop_waiting();
    return false;
  }
  if (total_ && (has_turn_ || !total_->is_free_for(size))) {
    has_turn_ = true;
    waiting_ = !total_->take_turn(turn_, size, wake);
  }
  return !waiting_;
}

void memory_budget::stop_waiting() {
  waiting_ = false;
  if (std::exchange(has_turn_, false)) {
    total_->end_turn(turn_);
  }
}

bool memory_budget::fits_own_limit_or_wait(std::size_t size, const std::function<void()>& wake) {
  if (fits_own_limit(size)) {
    return true;
  }

  const auto lock = std::scoped_lock{mutex_};
  wake_ = wake;
  awaited_ = true;
  return fits_own_limit(size);
}

void memory_budget::wake_when_empty(const std::function<void()>& wake) {
  auto lock = std::unique_lock{mutex_};
  wake_ = wake;
  emptiness_awaited_ = true;
  lock.unlock();
  if (used_bytes_ == 0) {
    wake();
  }
}

void memory_budget::release(std::size_t size) {
  WEFT_ASSERT(size <= used_bytes_);
  const auto left = used_bytes_ -= size;
  if (total_) {
    total_->release(size);
  }
  if (!awaited_ && !(left == 0 && emptiness_awaited_)) {
    return;
  }
  auto lock = std::unique_lock{mutex_};
  awaited_ = false;
  emptiness_awaited_ = false;
  const auto wake = std::exchange(wake_, nullptr);
  lock.unlock();
  if (wake) {
    wake();
  }
}

} // namespace weft::detail
