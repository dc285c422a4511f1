#include "base/exhaustion.hpp"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace weft::detail {
namespace {

constexpr std::size_t reserve_bytes = std::size_t{1} << 20U;

constinit std::atomic<std::new_handler> earlier_handler{nullptr};
constinit std::atomic<bool> handler_installed{false};

/// `operator new` tries again whenever this returns.
void handle_failed_allocation() {
  const bool may_fail = exhaustion_policy != on_exhaustion::wait;
  try {
    if (const auto hosts = earlier_handler.load()) {
      return hosts();
    }
  } catch (const std::bad_alloc&) {
    if (may_fail) {
      throw;
    }
  }
  if (may_fail) {
    throw std::bad_alloc{};
  }
  make_way_for_allocation();
}

} // namespace

bool take_memory_reserve() noexcept {
  if (!handler_installed.exchange(true)) {
    earlier_handler = std::set_new_handler(handle_failed_allocation);
  }
  auto* taken = std::malloc(reserve_bytes);
  if (taken == nullptr) {
    return false;
  }
  std::free(memory_reserve.exchange(taken)); // Another thread may have been quicker.
  return true;
}

void make_way_for_allocation() noexcept {
  if (auto* held = memory_reserve.exchange(nullptr)) {
    std::free(held);
  } else {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

} // namespace weft::detail
