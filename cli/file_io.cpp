#include "file_io.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "failure.hpp"

namespace weft::cli {
namespace {

/// Whether a call that failed with `cause` should be made again. An inherited descriptor may be
/// non-blocking, and that flag is shared with other processes, so it is waited for and not changed.
bool await_retry(int cause, int descriptor, short events) {
  if (cause == EAGAIN) {
    auto wanted = pollfd{.fd = descriptor, .events = events, .revents = 0};
    ::poll(&wanted, 1, -1);
  }
  return cause == EAGAIN || cause == EINTR;
}

} // namespace

input_file::input_file(const std::string& path)
    : name_{path == "-" ? "standard input" : path},
      descriptor_{path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)} {
  if (descriptor_ < 0) {
    const int cause = errno;
    throw failure{"cannot open " + name_, cause};
  }
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) {
    return;
  }
  if (S_ISDIR(status.st_mode)) {
    ::close(descriptor_);
    throw failure{name_ + " is a directory; pack it first, as in: tar c DIR | weft send ADDR"};
  }
  const auto position = ::lseek(descriptor_, 0, SEEK_CUR);
  if (S_ISREG(status.st_mode) && position >= 0 && status.st_size > position) {
    size_ = static_cast<std::uint64_t>(status.st_size - position);
  }
}

input_file::~input_file() {
  ::close(descriptor_);
}

std::size_t input_file::read_some(std::span<std::byte> buffer) const {
  while (true) {
    const auto count = ::read(descriptor_, buffer.data(), buffer.size());
    if (count >= 0) {
      return static_cast<std::size_t>(count);
    }
    if (const int cause = errno; !await_retry(cause, descriptor_, POLLIN)) {
      throw failure{"cannot read " + name_, cause};
    }
  }
}

void write_output(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    } else if (const int cause = errno; !await_retry(cause, STDOUT_FILENO, POLLOUT)) {
      throw failure{"cannot write to standard output", cause};
    }
  }
}

void finish_output() {
  const int copy = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  if (copy < 0 || ::close(copy) != 0) {
    const int cause = errno;
    throw failure{"cannot write to standard output", cause};
  }
}

} // namespace weft::cli
