#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <thread>

#include <weft/error.hpp>

namespace weft::detail {

/// Blocks the host's signals in this thread for a scope. Threads started meanwhile inherit that,
/// so the host's handlers and sigwait never lose a signal to a thread of weft's.
class signals_blocked {
public:
  signals_blocked() noexcept;
  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;
  ~signals_blocked();

private:
  sigset_t before_{};
};

/// Names the calling thread in one instruction, where std::this_thread::get_id() is a call into
/// libc. A later thread can get the same address.
[[nodiscard]] inline const void* this_thread() noexcept {
  return __builtin_thread_pointer();
}

/// Whether `count` more threads could start now. It is for libraries that hang or abort if one of
/// theirs does not.
[[nodiscard]] result<> check_room_for_threads(std::size_t count);

/// Lets any other thread that is waiting for this core run. True if one did.
[[nodiscard]] bool offer_core() noexcept;

/// Starts a thread with signals blocked, or throws std::system_error. Linux shows the first 15
/// bytes of `name`.
[[nodiscard]] std::thread start_thread(const std::string& name, std::function<void()> body);

/// The same, and returns once the thread has made its first allocation. glibc gives a thread its
/// arena then, and one that could not get an arena cannot use memory that other threads free.
[[nodiscard]] std::thread start_thread_with_heap(const std::string& name,
                                                 std::function<void()> body);

} // namespace weft::detail
