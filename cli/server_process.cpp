#include "server_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <vector>

#include "failure.hpp"
#include "node.hpp"

namespace weft::cli {
namespace {

/// This process's, less weft's options: the client that meets the server has none of them.
std::vector<char*> plain_environment() {
  auto kept = std::vector<char*>{};
  for (auto** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view{*entry}.starts_with("WEFT_CFG_")) {
      kept.push_back(*entry);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

} // namespace

server_process::server_process(transport kind) {
  const auto name = std::string{to_string(kind)};
  const auto environment = plain_environment();
  auto pipe = std::array<int, 2>{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) {
    const int cause = errno;
    throw failure{"cannot make a pipe", cause};
  }
  const auto parent = ::getpid();
  id_ = ::fork();
  const int fork_error = errno;
  if (id_ == 0) {
    // Not posix_spawn, which cannot ask for a signal at the parent's death.
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::getppid() == parent &&
        ::dup2(pipe[1], STDERR_FILENO) >= 0) {
      ::execle("/proc/self/exe", "weft", "bench", "--listen", "127.0.0.1:0", "--transport",
               name.c_str(), nullptr, environment.data());
    }
    ::_exit(1);
  }
  ::close(pipe[1]);
  messages_ = pipe[0];
  if (id_ < 0) {
    ::close(messages_);
    throw failure{"cannot start a second process", fork_error};
  }
  await_address();
}

void server_process::await_address() {
  // Libraries may print warnings first.
  auto said = std::string{"it said nothing"};
  for (auto line = read_line(); !line.empty(); line = read_line()) {
    line.pop_back();
    if (const auto notice = line.find(listening_notice); notice != std::string::npos) {
      address_ = line.substr(notice + listening_notice.size());
      return;
    }
    said = line;
  }
  stop();
  throw failure{"the second process did not start: " + said};
}

std::string server_process::read_line() const {
  auto line = std::string{};
  for (char next = 0; next != '\n' && ::read(messages_, &next, 1) == 1;) {
    line += next;
  }
  return line;
}

void server_process::stop() const noexcept {
  ::kill(id_, SIGTERM);
  ::close(messages_);
  ::waitpid(id_, nullptr, 0);
}

} // namespace weft::cli
