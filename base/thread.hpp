#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <thread>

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

/// Starts a thread with signals blocked. Linux shows the first 15 bytes of `name`.
[[nodiscard]] std::thread start_thread(std::string name, std::function<void()> body);

} // namespace weft::detail
