#pragma once

#include <weft/address.hpp>
#include <weft/transport.hpp>

#include "transport/verbs/device.hpp"
#include "transport/verbs/rdma_address.hpp"

namespace weft::detail {

/// How one port reaches a peer. GID indices move as addresses come and go, so it is looked up for
/// each link.
struct route {
  /// The way out of `port` for a peer whose RDMA address is not known yet, and to which IP traffic
  /// goes from `local`.
  [[nodiscard]] static result<route> from(const device& owner, std::uint8_t port,
                                          const address& local);

  /// The way to `peer`. `unreachable` if the kernel would route that through another port.
  [[nodiscard]] static result<route> to(const device& owner, std::uint8_t port,
                                        const rdma_address& peer);

  /// Whether its GID is still at its index.
  [[nodiscard]] bool holds(const device& owner) const noexcept;

  [[nodiscard]] ibv_ah_attr address_vector(const rdma_address& peer) const noexcept;

  std::uint8_t port = 0;
  std::uint8_t gid_index = 0;
  gid global_id{};
  bool is_sure = false; ///< It is not a guess that this port leads to the peer.
  ibv_port_attr attributes{};
};

/// For an ibv_mtu.
[[nodiscard]] constexpr std::size_t mtu_bytes(unsigned code) noexcept {
  return std::size_t{128} << code;
}

[[nodiscard]] port_report report_port(const device& owner, std::uint8_t port);

} // namespace weft::detail
