#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace weft::bench {

/// Forks a peer's benchmark into a server and a client, each on its core and with a time limit.
class process_pair {
public:
  process_pair(const std::string& server_core, const std::string& client_core) {
    constexpr unsigned patience_s = 50;
    auto sockets = std::array<int, 2>{};
    server_ = ::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()) == 0 ? ::fork() : -1;
    if (server_ < 0) {
      throw std::runtime_error{"cannot start a second process"};
    }
    ::alarm(patience_s);
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    ::close(sockets.at(is_client() ? 0 : 1));
    socket_ = sockets.at(is_client() ? 1 : 0);
    auto cores = cpu_set_t{};
    CPU_SET(std::stoul(is_client() ? client_core : server_core), &cores);
    ::sched_setaffinity(0, sizeof cores, &cores);
  }

  [[nodiscard]] bool is_client() const noexcept { return server_ != 0; }

  /// Gives the other process `own`, and waits for what that gives. Neither is empty.
  [[nodiscard]] std::string swap(const std::string& own) const {
    auto theirs = std::string(std::size_t{1} << 16U, '\0');
    const auto size = ::write(socket_, own.data(), own.size()) > 0
                          ? ::read(socket_, theirs.data(), theirs.size())
                          : 0;
    if (size <= 0) {
      throw std::runtime_error{"the other process has gone"};
    }
    return theirs.substr(0, static_cast<std::size_t>(size));
  }

  /// Whether the other process waits in swap(), or has gone.
  [[nodiscard]] bool is_awaited() const noexcept {
    auto first = char{};
    return ::recv(socket_, &first, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
  }

  /// In the client.
  void await_server() const noexcept { ::waitpid(server_, nullptr, 0); }

private:
  pid_t server_ = 0;
  int socket_ = -1;
};

/// `usage` names the `count` arguments. The program's own name comes before them in the result.
[[nodiscard]] inline std::vector<std::string> arguments_of(int argc, char** argv, std::size_t count,
                                                           const std::string& usage) {
  const auto given = std::span{argv, static_cast<std::size_t>(argc)};
  if (given.size() != count + 1) {
    throw std::runtime_error{"give " + usage};
  }
  return {given.begin(), given.end()};
}

/// Runs a tenth of `count` to warm up, and then gives the seconds that each of `count` takes.
template <class Run>
[[nodiscard]] double seconds_each(std::size_t count, const Run& run) {
  run(count / 10 + 1);
  const auto start = std::chrono::steady_clock::now();
  run(count);
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count() /
         static_cast<double>(count);
}

} // namespace weft::bench
