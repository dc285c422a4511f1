#pragma once

// Plain sockets on loopback, to stand in for peers that misbehave.

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <string>

#include <weft/weft.hpp>

#include "base/descriptor.hpp"
#include "support/results.hpp"

namespace weft::test {

/// A blocking socket that `attach`, which is bind or connect, has given an IPv4 address.
inline detail::descriptor plain_socket(const address& where, decltype(::connect)& attach,
                                       int receive_buffer_bytes = 0) {
  auto name = sockaddr_in{AF_INET, htons(where.port), {}, {}};
  inet_pton(AF_INET, where.host.c_str(), &name.sin_addr);
  auto made = detail::descriptor::open(::socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (receive_buffer_bytes != 0) {
    setsockopt(made.get(), SOL_SOCKET, SO_RCVBUF, &receive_buffer_bytes, sizeof(int));
  }
  if (attach(made.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0) {
    fail("cannot use " + to_string(where));
  }
  return made;
}

/// Listens, and answers nobody.
struct mute_listener {
  explicit mute_listener(address at = {"127.0.0.1", 0}, int backlog = 4096,
                         int receive_buffer_bytes = 0)
      : where{std::move(at)}, socket{plain_socket(where, ::bind, receive_buffer_bytes)} {
    auto name = sockaddr_in{};
    auto size = socklen_t{sizeof name};
    listen(socket.get(), backlog);
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size);
    where.port = ntohs(name.sin_port);
  }

  /// Empty if nobody has called by then.
  [[nodiscard]] detail::descriptor accept(std::chrono::milliseconds limit) const {
    auto ready = pollfd{socket.get(), POLLIN, 0};
    return detail::descriptor{poll(&ready, 1, static_cast<int>(limit.count())) == 1
                                  ? accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC)
                                  : -1};
  }

  address where;
  detail::descriptor socket;
};

/// An address at which a dial neither succeeds nor fails: its backlog is full.
struct black_hole {
  explicit black_hole(const address& at) : listener{at, 0} {}

  mute_listener listener;
  detail::descriptor filler = plain_socket(listener.where, ::connect);
};

} // namespace weft::test
