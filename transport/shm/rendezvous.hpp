#pragma once

#include <array>
#include <cstdint>

#include <weft/error.hpp>

#include "base/descriptor.hpp"
#include "base/secret.hpp"

// How two processes on one host swap memfds. The socket is abstract, so nothing is left behind
// when they die. Each step's input was sent before the handshake said so, and so none waits.

namespace weft::detail {

/// Sent over the handshake's connection.
struct rendezvous_ticket {
  secret name{};  ///< Of the socket. Anyone on the host can see it.
  secret token{}; ///< Shows that a caller is the peer.

  void fields(auto& archive) { archive(name, token); }
};

[[nodiscard]] result<rendezvous_ticket> new_ticket();
[[nodiscard]] result<descriptor> listen_at(const rendezvous_ticket& ticket);

/// `unreachable` if there is no such socket here: the peer is on another host.
[[nodiscard]] result<descriptor> call_at(const rendezvous_ticket& ticket);

[[nodiscard]] result<> send_memory(const descriptor& socket, const rendezvous_ticket& ticket,
                                   const descriptor& file);
[[nodiscard]] result<descriptor> receive_memory(const descriptor& socket,
                                                const rendezvous_ticket& ticket);

struct caller {
  descriptor socket;
  descriptor file;
};

/// The waiting caller that has sent the token and its memory.
[[nodiscard]] result<caller> accept_caller(const descriptor& listening,
                                           const rendezvous_ticket& ticket);

// Once the link runs, the socket carries wake-ups and the memfds of regions.

[[nodiscard]] bool pass_file(const descriptor& socket, const descriptor& file);

struct rings {
  bool any = false;
  descriptor file;
};

/// One read. The socket's end is an error.
[[nodiscard]] result<rings> read_rings(const descriptor& socket);

} // namespace weft::detail
