#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

// std::atomic's own notify may read the object after the waiter has woken and destroyed it.

namespace weft::detail {

/// Sleeps while `word` is `expected`. It may also return for no reason.
inline void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected) noexcept {
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, nullptr);
}

/// Wakes one sleeper. `word` is only an address here, so it may be gone.
inline void futex_wake(const std::atomic<std::uint32_t>* word) noexcept {
  ::syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

} // namespace weft::detail
