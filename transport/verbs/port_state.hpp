#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <weft/options.hpp>

#include "transport/verbs/rdma_address.hpp"
#include "transport/verbs/verbs_calls.hpp"

namespace weft::detail {

/// One of a port's addresses.
struct port_gid {
  gid value{};
  std::uint8_t index = 0;
  ibv_gid_type type = IBV_GID_TYPE_IB;
  unsigned interface = 0; ///< On RoCE, the index of its network interface.

  friend bool operator==(const port_gid&, const port_gid&) = default;
};

/// What a port is at one moment. Asking a card takes firmware commands, so a device keeps this.
struct port_state {
  /// A port that cannot be queried is in the state IBV_PORT_NOP.
  [[nodiscard]] static port_state read(ibv_context& context, const ibv_device_attr& limits,
                                       std::uint8_t port, const rdma_options& options);

  [[nodiscard]] bool is_roce() const noexcept {
    return attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  }

  /// Whether peers know the port in the same way.
  [[nodiscard]] bool has_addresses_of(const port_state& other) const noexcept {
    return gids == other.gids && attributes.lid == other.attributes.lid &&
           partition_index == other.partition_index;
  }

  ibv_port_attr attributes{};
  /// Those of this network namespace: containers on one card share its table. Only the one at
  /// rdma_options::gid_index, if that is set.
  std::vector<port_gid> gids{};
  std::optional<std::uint16_t> partition_index{}; ///< Empty if the port is not in the partition.
  std::uint8_t traffic_class = 0;
  double speed_gbps = 0; ///< 0 if it is not known.
  /// Above 1 on a bond that sends on several members. A queue pair stays on one of them, and the
  /// driver deals queue pairs out in turn, so it takes as many rails to use them all.
  std::size_t wires = 1;
};

/// The NUMA node that a device is attached to, if the kernel knows.
[[nodiscard]] std::optional<unsigned> numa_node_of(const ibv_device& listed);

} // namespace weft::detail
