#pragma once

#include <sys/epoll.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <utility>

#include "support/environment.hpp"
#include "support/results.hpp"

namespace weft::test {

/// A host's own epoll loop around one shard.
class host_loop {
public:
  explicit host_loop(shard turned) : shard_{std::move(turned)} {
    auto interest = epoll_event{.events = EPOLLIN, .data = {}};
    if (epoll_ctl(epoll_, EPOLL_CTL_ADD, shard_.descriptor(), &interest) != 0) {
      fail("cannot watch the shard's descriptor");
    }
  }
  host_loop(const host_loop&) = delete;
  host_loop& operator=(const host_loop&) = delete;
  ~host_loop() { close(epoll_); }

  /// `done` may change only through the shard's work. `linger` runs on either side of arming.
  void run_until(
      const std::function<bool()>& done, const std::function<void()>& linger = [] {},
      place where = place::current()) {
    for (shard_.poll(); !done(); shard_.poll()) {
      linger();
      if (shard_.arm()) {
        linger();
        sleep(where);
      }
    }
  }

  void sleep(place where = place::current()) {
    const auto limit = std::chrono::duration_cast<std::chrono::milliseconds>(patience());
    auto ready = epoll_event{};
    if (epoll_wait(epoll_, &ready, 1, static_cast<int>(limit.count())) == 0) {
      fail("the descriptor never turned readable", where);
    }
    ++sleeps_;
  }

  [[nodiscard]] std::size_t sleeps() const { return sleeps_; }

private:
  shard shard_;
  int epoll_ = epoll_create1(EPOLL_CLOEXEC);
  std::size_t sleeps_ = 0;
};

} // namespace weft::test
