#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/time.hpp"

namespace weft::detail {

// std::atomic's own notify may read the object after the waiter has woken and destroyed it.

/// Sleeps while `word` is `expected`. It may also return for no reason.
inline void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected) noexcept {
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, nullptr);
}

/// The same, for at most `limit`.
inline void futex_wait_for(std::atomic<std::uint32_t>& word, std::uint32_t expected,
                           duration limit) noexcept {
  constexpr auto second = std::chrono::seconds{1};
  limit = std::max(limit, duration{});
  const auto timeout = timespec{limit / second, (limit % second).count()};
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, &timeout);
}

/// Wakes every sleeper. `word` is only an address here, so it may be gone.
inline void futex_wake(const std::atomic<std::uint32_t>* word) noexcept {
  ::syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, std::numeric_limits<int>::max());
}

} // namespace weft::detail
