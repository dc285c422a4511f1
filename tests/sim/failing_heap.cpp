#include "sim/failing_heap.hpp"

#include <cstdlib>
#include <new>
#include <utility>

#include "base/exhaustion.hpp"

namespace weft::sim {
namespace {

std::size_t allocations_to_failure = 0; ///< Zero if none is to fail.
std::size_t failed_allocations = 0;
bool recovery_fails = false;

bool must_fail() noexcept {
  if (detail::exhaustion_policy == detail::on_exhaustion::wait) {
    return std::exchange(recovery_fails, false);
  }
  if (detail::exhaustion_policy != detail::on_exhaustion::fail || allocations_to_failure == 0 ||
      --allocations_to_failure != 0) {
    return false;
  }
  ++failed_allocations;
  return recovery_fails = true;
}

/// A stream pads a chunk by its data's place in a cache line. For a seed to replay, that place must
/// not depend on what the heap has been through.
void* allocate_at_line_start(std::size_t size) noexcept {
  void* block = nullptr;
  return must_fail() || ::posix_memalign(&block, 64, size) != 0 ? nullptr : block;
}

} // namespace

void failing_heap::fail_after(std::size_t count) noexcept {
  allocations_to_failure = count + 1;
}

void failing_heap::heal() noexcept {
  allocations_to_failure = 0;
}

std::size_t failing_heap::failures() noexcept {
  return failed_allocations;
}

} // namespace weft::sim

// A sanitizer has its own of each form, so all that weft uses are replaced. None is inlined, where
// GCC would take free() for a mismatch.

[[gnu::noinline]] void* operator new(std::size_t size) {
  while (true) {
    if (auto* block = weft::sim::allocate_at_line_start(size)) {
      return block;
    }
    if (std::get_new_handler() == nullptr) {
      throw std::bad_alloc{};
    }
    std::get_new_handler()();
  }
}

[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept try {
  return ::operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  std::free(block);
}

[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}
