#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <variant>

#include "command_line.hpp"
#include "console.hpp"

namespace {

/// A closed standard descriptor would be reused for a socket, and get the stream. Its stand-in is
/// opened the wrong way round, so that using it still fails.
void occupy_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(descriptor, F_GETFD) < 0) {
      ::open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
  }
}

} // namespace

int main(int argc, char** argv) {
  using weft::cli::exit_status;

  occupy_standard_descriptors();
  // A write that fails has to come back as an error, so that the peer can be told why.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  try {
    const auto command = weft::cli::parse_command_line(argc, argv);
    if (!command) {
      return static_cast<int>(command.error());
    }
    std::visit([](const auto& request) { weft::cli::run(request); }, *command);
    return static_cast<int>(exit_status::success);
  } catch (const std::exception& problem) {
    weft::cli::note(problem.what());
    return static_cast<int>(exit_status::failure);
  }
}
