#include "memreg/budget.hpp"

#include <new>
#include <utility>

namespace weft::detail {
namespace {

// What the allocator and the owner's control block take, so that empty payloads are not free.
constexpr std::size_t overhead_bytes = 64;

} // namespace

struct memory_budget::refund {
  void operator()(std::byte* block) const {
    ::operator delete(block);
    for (auto* level = budget.get(); level != nullptr; level = level->parent_.get()) {
      level->release(charge);
    }
  }

  std::shared_ptr<memory_budget> budget;
  std::size_t charge;
};

memory_budget::memory_budget(std::size_t limit_bytes, std::shared_ptr<memory_budget> parent)
    : limit_bytes_{limit_bytes},
      number_{parent ? ++parent->children_ : 0},
      parent_{std::move(parent)} {}

std::shared_ptr<std::byte> memory_budget::allocate(std::size_t size) {
  auto* memory = static_cast<std::byte*>(::operator new(size));
  const auto charge = size + overhead_bytes;
  for (auto* level = this; level != nullptr; level = level->parent_.get()) {
    level->used_bytes_ += charge;
  }
  return {memory, refund{shared_from_this(), charge}};
}

bool memory_budget::allocated(const std::shared_ptr<void>& memory) noexcept {
  return std::get_deleter<refund>(memory) != nullptr;
}

bool memory_budget::admits(std::size_t size) const noexcept {
  return size <= limit_bytes_ && (!parent_ || size <= parent_->limit_bytes_);
}

bool memory_budget::fits_or_wait(std::size_t size, const std::function<void()>& wake) {
  return fits_or_enlist(size, number_, wake) &&
         (!parent_ || parent_->fits_or_enlist(size, number_, wake));
}

void memory_budget::stop_waiting() {
  for (auto* level = this; level != nullptr; level = level->parent_.get()) {
    const auto lock = std::scoped_lock{level->mutex_};
    level->waiters_.erase(number_);
  }
}

bool memory_budget::fits_or_enlist(std::size_t size, std::uint64_t waiter,
                                   const std::function<void()>& wake) {
  const auto fits = [&] { return size <= limit_bytes_ && used_bytes_ <= limit_bytes_ - size; };
  if (fits()) {
    return true;
  }
  const auto lock = std::scoped_lock{mutex_};
  awaited_ = true;
  if (fits()) {
    return true;
  }
  waiters_[waiter] = wake;
  return false;
}

void memory_budget::release(std::size_t size) {
  used_bytes_ -= size;
  if (!awaited_) {
    return;
  }
  auto lock = std::unique_lock{mutex_};
  awaited_ = false;
  const auto woken = std::exchange(waiters_, {});
  lock.unlock();
  for (const auto& [waiter, wake] : woken) {
    wake();
  }
}

} // namespace weft::detail
