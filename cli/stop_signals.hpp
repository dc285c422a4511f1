#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <stop_token>
#include <thread>

namespace weft::cli {

/// Turns SIGINT and SIGTERM into a stop request, whose callbacks may do what a signal handler may
/// not. Make it before any thread but weft's, which block every signal: threads inherit their mask.
class stop_signals {
public:
  /// With `on_hangup`, SIGHUP calls that, in a thread of its own.
  explicit stop_signals(const std::function<void()>& on_hangup = {}) {
    auto signals = sigset_t{};
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGINT);
    ::sigaddset(&signals, SIGTERM);
    if (on_hangup) {
      ::sigaddset(&signals, SIGHUP);
    }
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    watcher_ = std::jthread{[this, signals, on_hangup] {
      for (int number = 0; ::sigwait(&signals, &number) == 0 && number == SIGHUP;) {
        on_hangup();
      }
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
