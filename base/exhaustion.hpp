#pragma once

// What happens when the heap has no room.
//
// Most allocations may fail: the operation that needed one is refused, or its session is reset.
// Some must not, because they report or clean up after such a failure, or change tables that many
// sessions share. Those are made in a critical_section, where weft's std::new_handler gives up a
// reserve of 1 MiB, and after that waits for memory. No handshake or set-up begins until the
// reserve is back, so that it is spent on recovery alone.

#include <atomic>
#include <cstdint>
#include <new>
#include <utility>

#include "base/failure.hpp"

namespace weft::detail {

enum class on_exhaustion : std::uint8_t {
  host_decides, ///< Outside weft, and in the host's callbacks: as if weft had no handler.
  fail,
  wait,
};

/// Of this thread. Initial-exec, since every message changes it.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local on_exhaustion exhaustion_policy =
    on_exhaustion::host_decides;

template <on_exhaustion Policy>
class allocation_scope {
public:
  allocation_scope() noexcept = default;
  allocation_scope(const allocation_scope&) = delete;
  allocation_scope& operator=(const allocation_scope&) = delete;
  ~allocation_scope() { exhaustion_policy = outer_; }

private:
  on_exhaustion outer_ = std::exchange(exhaustion_policy, Policy);
};

/// `new` does not throw here. Allocate nothing whose size a peer or the host chooses.
using critical_section = allocation_scope<on_exhaustion::wait>;
/// `new` may throw here, and the caller catches that.
using fallible_section = allocation_scope<on_exhaustion::fail>;
using host_section = allocation_scope<on_exhaustion::host_decides>;

inline constinit std::atomic<void*> memory_reserve{
    nullptr}; ///< Never written, so it takes no pages.

/// False if there is no memory for it. The first call also installs the std::new_handler, which
/// asks the one before it first.
[[nodiscard]] bool take_memory_reserve() noexcept;

/// Takes the reserve, if it is not held.
[[nodiscard]] inline bool renew_memory_reserve() noexcept {
  return memory_reserve.load(std::memory_order_relaxed) != nullptr || take_memory_reserve();
}

/// Gives up the reserve, or without one sleeps for a moment.
void make_way_for_allocation() noexcept;

/// Runs `step`, which changes nothing if it throws, until it has had its memory. Unlike a
/// critical_section, this also works under an `operator new` that calls no std::new_handler.
template <class Step>
decltype(auto) persistently(const Step& step) noexcept {
  const auto whole = critical_section{};
  while (true) {
    try {
      return step();
    } catch (const std::bad_alloc&) {
      make_way_for_allocation();
    }
  }
}

/// For a public call that sets something up: it is refused if memory is short, and otherwise runs
/// to its end. `step` gives a result.
template <class Step>
[[nodiscard]] auto set_up(const Step& step) -> decltype(step()) {
  if (!renew_memory_reserve()) {
    return failure{out_of_memory()};
  }
  const auto whole = critical_section{};
  try {
    return step();
  } catch (const std::exception&) { // A mapping, a thread or a place in epoll.
    return failure{current_exception_error(errc::system_error)};
  }
}

} // namespace weft::detail
