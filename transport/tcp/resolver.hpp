#pragma once

#include <sys/socket.h>

#include <memory>

#include "transport/network.hpp"

namespace weft::detail {

struct socket_address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  /// Fails unless the host is numeric.
  [[nodiscard]] static result<socket_address> of(const address& numeric);

  [[nodiscard]] sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage); }

  /// An IPv4 address that an IPv6 socket shows as mapped comes back as IPv4.
  [[nodiscard]] address numeric() const;
};

[[nodiscard]] resolution resolve_name(const address& where);

/// Looks names up on a thread each, so that one that stalls holds up no other. getaddrinfo cannot
/// be interrupted, so they are detached: closing a runtime never waits for DNS.
class resolver {
public:
  resolver();
  resolver(const resolver&) = delete;
  resolver& operator=(const resolver&) = delete;
  ~resolver();

  /// See network::resolve_later.
  void resolve(const address& where, bool stalled_before, std::function<void(resolution)> done);

private:
  struct queue;

  std::shared_ptr<queue> queue_;
};

} // namespace weft::detail
