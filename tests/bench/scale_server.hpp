#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <numeric>

#include "support/node.hpp"
#include "support/usage.hpp"

namespace weft::test {

/// Threads that start later inherit it.
inline void pin_to(std::size_t core) {
  auto cores = cpu_set_t{};
  CPU_SET(core, &cores);
  if (::sched_setaffinity(0, sizeof cores, &cores) != 0) {
    fail("this needs cores 0 and 1");
  }
}

/// A server in a process of its own, on core 0. Make it while this process has one thread.
class scale_server {
public:
  static constexpr auto echo = message_id{1}; ///< A call.
  static constexpr auto tallies =
      message_id{2}; ///< A call: the fewest, most and total messages of a sender.
  static constexpr auto expose = message_id{3}; ///< A call: the descriptor of 1 GiB.
  static constexpr auto counted = message_id{1};
  static constexpr auto laborious = message_id{2}; ///< Counted too, and it takes a microsecond.

  explicit scale_server(transport kind) {
    auto ends = std::array<int, 2>{};
    id_ = ::pipe(ends.data()) == 0 ? ::fork() : -1;
    if (id_ < 0) {
      fail("cannot start a server");
    }
    if (id_ == 0) {
      serve(kind, ends[1]);
    }
    ::close(ends[1]);
    auto port = std::uint16_t{};
    if (::read(ends[0], &port, sizeof port) != sizeof port) {
      fail("the server did not start");
    }
    ::close(ends[0]);
    address_ = "127.0.0.1:" + std::to_string(port);
  }
  scale_server(const scale_server&) = delete;
  scale_server& operator=(const scale_server&) = delete;

  ~scale_server() {
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  [[nodiscard]] const std::string& address() const noexcept { return address_; }
  [[nodiscard]] usage used() const { return usage::of(id_); }

private:
  [[noreturn]] static void serve(transport kind, int report_to) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    pin_to(0);
    const auto self = must(runtime::start({.transports = {kind}}));
    auto counts = std::deque<std::uint64_t>{};
    const auto count = [&](const message& arrived) {
      if (arrived.endpoint().context() == nullptr) {
        arrived.endpoint().set_context(&counts.emplace_back());
      }
      ++*static_cast<std::uint64_t*>(arrived.endpoint().context());
    };
    self.on_message(counted, count);
    self.on_message(laborious, [&](message arrived) {
      count(arrived);
      dawdle(std::chrono::microseconds{1});
    });
    self.on_call(echo, [](request asked) { asked.reply(asked.bytes()); });
    self.on_call(tallies, [&](request asked) {
      const auto [fewest, most] = std::ranges::minmax(counts);
      const auto figures = std::array{fewest, most, std::reduce(counts.begin(), counts.end())};
      asked.reply(std::as_bytes(std::span{figures}));
    });
    self.on_call(expose,
                 [&, bytes = byte_vector{}, lent = std::optional<region>{}](request asked) mutable {
                   bytes.resize(1024 * mib);
                   lent = must(self.register_region(bytes, {rights::remote_read}));
                   asked.reply(lent->descriptor().pack());
                 });
    const auto port = must(self.listen("127.0.0.1:0")).port;
    while (::write(report_to, &port, sizeof port) == sizeof port) {
      ::pause();
    }
    ::_exit(1);
  }

  pid_t id_ = 0;
  std::string address_;
};

} // namespace weft::test
