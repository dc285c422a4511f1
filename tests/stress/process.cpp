#include "stress/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>

namespace weft::test {
namespace {

struct pipe_ends {
  descriptor reader;
  descriptor writer;
};

pipe_ends make_pipe() {
  auto ends = std::array<int, 2>{};
  checked(pipe2(ends.data(), O_CLOEXEC), "pipe2");
  return {descriptor{ends[0]}, descriptor{ends[1]}};
}

pid_t spawn(std::vector<std::string> command, int input, int output) {
  auto arguments = std::vector<char*>{};
  for (auto& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  auto actions = posix_spawn_file_actions_t{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  auto id = pid_t{};
  const auto failure =
      posix_spawnp(&id, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw std::system_error{failure, std::generic_category(), "starting " + command[0]};
  }
  return id;
}

void expect(bool as_planned, const std::string& plan, int status) {
  if (!as_planned) {
    fail("a process was to " + plan + ", but its wait status is " + std::to_string(status));
  }
}

} // namespace

peer_process::peer_process(const std::string& listen_at, whereabouts seems) {
  const auto program =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "stress_peer";
  auto input = make_pipe();
  auto output = make_pipe();
  id_ = spawn({program, listen_at, seems == whereabouts::local ? "local" : "remote"},
              input.reader.get(), output.writer.get());
  input_ = std::move(input.writer);
  output_ = std::move(output.reader);
}

peer_process::~peer_process() {
  if (id_ != 0) {
    ::kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
}

const std::string& peer_process::address() {
  if (address_.empty()) {
    const auto limit = std::chrono::duration_cast<std::chrono::milliseconds>(patience());
    auto waiting = pollfd{output_.get(), POLLIN, 0};
    auto line = std::array<char, 128>{};
    // The peer writes its one line in one piece.
    if (poll(&waiting, 1, static_cast<int>(limit.count())) != 1 ||
        read(output_.get(), line.data(), line.size() - 1) <= 1) {
      fail("the peer process did not start listening");
    }
    address_ = line.data();
    address_.pop_back();
  }
  return address_;
}

int peer_process::await_status(int options) {
  auto status = 0;
  eventually([&] { return checked(waitpid(id_, &status, options | WNOHANG), "waitpid") != 0; });
  if (!WIFSTOPPED(status)) {
    id_ = 0;
  }
  return status;
}

void peer_process::signal(int number) const {
  if (id_ == 0) {
    fail("the peer process has already ended");
  }
  checked(::kill(id_, number), "kill");
}

void peer_process::freeze() {
  signal(SIGSTOP);
  const auto status = await_status(WUNTRACED);
  expect(WIFSTOPPED(status), "freeze", status);
}

void peer_process::thaw() const {
  signal(SIGCONT);
}

void peer_process::kill() {
  signal(SIGKILL);
  await_death();
}

void peer_process::await_death() {
  const auto status = await_status(0);
  expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "be killed", status);
}

void peer_process::stop() {
  input_ = {};
  const auto status = await_status(0);
  expect(status == 0, "leave in order", status);
}

void run(const std::vector<std::string>& command) {
  auto status = 0;
  checked(waitpid(spawn(command, STDIN_FILENO, STDOUT_FILENO), &status, 0), "waitpid");
  expect(status == 0, "run " + command[0], status);
}

void order(const endpoint& peer, message_id what, const std::vector<std::uint64_t>& words,
           place where) {
  const auto attempt = [&] { return peer.send(what, std::as_bytes(std::span{words})); };
  retry(peer, attempt, where);
}

void order_stream(const endpoint& peer, const stream_plan& plan, place where) {
  auto words = std::vector<std::uint64_t>{plan.first.stream, plan.count};
  words.insert(words.end(), plan.sizes.begin(), plan.sizes.end());
  order(peer, orders::stream, words, where);
}

bool peer_confirms(const endpoint& peer, std::uint64_t count, place where) {
  return !deliver(peer, orders::confirm, std::as_bytes(std::span{&count, 1}), where);
}

} // namespace weft::test
