#include "base/thread.hpp"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <latch>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "base/failure.hpp"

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

result<> check_room_for_threads(std::size_t count) {
  auto all_started = std::latch{1};
  auto ids = std::vector<pid_t>(count);
  auto trials = std::vector<std::thread>{};
  auto outcome = result<>{};
  try {
    trials.reserve(count);
    for (auto& id : ids) {
      trials.push_back(start_thread("weft-trial", [&] {
        id = ::gettid();
        all_started.wait();
      }));
    }
  } catch (const std::exception&) {
    outcome = failure{current_exception_error(errc::system_error)};
  }
  all_started.count_down();
  for (std::size_t index = 0; index < trials.size(); ++index) {
    trials[index].join();
    while (::tgkill(::getpid(), ids[index], 0) == 0) { // It counts until the kernel has reaped it.
      std::this_thread::yield();
    }
  }
  return outcome;
}

bool offer_core() noexcept {
  const auto times_displaced = [] {
    auto usage = rusage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
  };
  const auto before = times_displaced();
  std::this_thread::yield();
  return times_displaced() != before;
}

std::thread start_thread(const std::string& name, std::function<void()> body) {
  const auto quiet = signals_blocked{};
  try {
    return std::thread{[shown = name.substr(0, 15), body = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), shown.c_str());
      body();
    }};
  } catch (const std::system_error& thrown) {
    throw std::system_error{thrown.code(), "starting a thread"};
  }
}

std::thread start_thread_with_heap(const std::string& name, std::function<void()> body) {
  const auto has_heap = std::make_shared<std::latch>(1);
  auto started = start_thread(name, [has_heap, body = std::move(body)] {
    void* volatile first = std::malloc(1); // Volatile, or the compiler would leave it out.
    std::free(first);
    has_heap->count_down();
    body();
  });
  has_heap->wait();
  return started;
}

} // namespace weft::detail
