#include "transport/tcp/local_presence.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <utility>

#include <fmt/core.h>

#include "base/descriptor.hpp"

namespace weft::detail {
namespace {

struct presence_name {
  explicit presence_name(std::uint64_t incarnation) noexcept {
    // The path begins with a NUL, which makes it abstract.
    const auto* end = fmt::format_to(&name.sun_path[1], "weft-alive-{:016x}", incarnation);
    size = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&name));
  }

  [[nodiscard]] const sockaddr* get() const noexcept {
    return reinterpret_cast<const sockaddr*>(&name);
  }

  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size = 0;
};

class local_presence final : public presence {
public:
  explicit local_presence(descriptor socket) noexcept : socket_{std::move(socket)} {}

  /// Each such socket is shut for reading, so a datagram to a live one fails with EPIPE and leaves
  /// nothing queued. Asking through this socket keeps to its namespace, whatever the thread's is.
  [[nodiscard]] std::optional<bool> finds(std::uint64_t incarnation) const noexcept override {
    const auto other = presence_name{incarnation};
    if (::sendto(socket_.get(), "", 0, MSG_NOSIGNAL, other.get(), other.size) == 0 ||
        errno == EPIPE) {
      return true;
    }
    return errno == ECONNREFUSED ? std::optional{false} : std::nullopt;
  }

private:
  descriptor socket_;
};

} // namespace

std::unique_ptr<presence> make_local_presence(std::uint64_t incarnation) {
  const auto own = presence_name{incarnation};
  auto socket = descriptor::open(::socket, AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (!socket || ::shutdown(socket.get(), SHUT_RD) != 0 ||
      ::bind(socket.get(), own.get(), own.size) != 0) {
    return nullptr;
  }
  return std::make_unique<local_presence>(std::move(socket));
}

} // namespace weft::detail
