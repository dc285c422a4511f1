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

  /// The way to `peer`. `unreachable` if the kernel has no route to it through this port.
  [[nodiscard]] static result<route> to(const device& owner, std::uint8_t port,
                                        const rdma_address& peer, bool peer_is_roce);

  /// Whether the port still has its GID, LID and partition where they were.
  [[nodiscard]] bool holds(const device& owner) const;

  [[nodiscard]] ibv_ah_attr address_vector(const rdma_address& peer) const noexcept;

  std::uint8_t port = 0;
  std::uint8_t gid_index = 0;
  gid global_id{};
  bool is_sure = false; ///< It is not a guess that this port leads to the peer.
  int fit = 0; ///< How well the GID suits the peer. Of several ports, the highest is the best.
  ibv_port_attr attributes{};
  std::uint16_t partition_index = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t service_level = 0;
  double speed_gbps = 0;
  std::size_t wires = 1; ///< See port_state::wires.
};

/// For an ibv_mtu.
[[nodiscard]] constexpr std::size_t mtu_bytes(unsigned code) noexcept {
  return std::size_t{128} << code;
}

} // namespace weft::detail
