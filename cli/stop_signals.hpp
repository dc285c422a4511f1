#pragma once

#include <pthread.h>

#include <csignal>
#include <stop_token>
#include <thread>

namespace weft::cli {

/// Turns SIGINT and SIGTERM into a stop request, whose callbacks may do what a signal handler may
/// not. Make it before any other thread, since threads inherit their signal mask.
class stop_signals {
public:
  stop_signals() {
    auto signals = sigset_t{};
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGINT);
    ::sigaddset(&signals, SIGTERM);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    watcher_ = std::jthread{[this, signals] {
      int number = 0;
      ::sigwait(&signals, &number);
      source_.request_stop();
    }};
  }

  stop_signals(const stop_signals&) = delete;
  stop_signals& operator=(const stop_signals&) = delete;

  ~stop_signals() { ::pthread_kill(watcher_.native_handle(), SIGINT); }

  [[nodiscard]] std::stop_token token() const noexcept { return source_.get_token(); }

private:
  std::stop_source source_;
  std::jthread watcher_;
};

} // namespace weft::cli
