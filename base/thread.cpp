#include "base/thread.hpp"

#include <pthread.h>

#include <utility>

namespace weft::detail {

signals_blocked::signals_blocked() noexcept {
  auto blocked = sigset_t{};
  ::sigfillset(&blocked);
  // A thread's own faults must still reach crash handlers, and profilers their samples.
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS, SIGPROF}) {
    ::sigdelset(&blocked, own);
  }
  ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
}

signals_blocked::~signals_blocked() {
  ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

std::thread start_thread(std::string name, std::function<void()> body) {
  const auto quiet = signals_blocked{};
  return std::thread{[name = std::move(name), body = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name.substr(0, 15).c_str());
    body();
  }};
}

} // namespace weft::detail
