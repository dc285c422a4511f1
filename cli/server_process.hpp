#pragma once

#include <sys/types.h>

#include <string>

#include <weft/transport.hpp>

namespace weft::cli {

/// This same program, run as a benchmark server on a free port of loopback. It ends with this
/// object, or with this process.
class server_process {
public:
  /// Returns once it listens, or throws `failure`.
  explicit server_process(transport kind);
  server_process(const server_process&) = delete;
  server_process& operator=(const server_process&) = delete;
  ~server_process() { stop(); }

  [[nodiscard]] const std::string& address() const noexcept { return address_; }

private:
  void await_address();
  [[nodiscard]] std::string read_line() const;
  void stop() const noexcept;

  pid_t id_ = -1;
  int messages_ = -1; // Its standard error.
  std::string address_;
};

} // namespace weft::cli
