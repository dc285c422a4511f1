#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <stdexcept>
#include <string_view>

namespace weft::test {

/// Replaces the socket by which others on this host know that the process lives.
inline void hide_presence() {
  for (int number = 0; number < 1024; ++number) {
    auto name = sockaddr_un{};
    socklen_t size = sizeof name;
    if (getsockname(number, reinterpret_cast<sockaddr*>(&name), &size) == 0 &&
        std::string_view{&name.sun_path[1]}.starts_with("weft-alive-")) {
      dup2(STDIN_FILENO, number);
      return;
    }
  }
  throw std::runtime_error{"the runtime has announced no presence"};
}

} // namespace weft::test
