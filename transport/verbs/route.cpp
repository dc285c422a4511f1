#include "transport/verbs/route.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/address.hpp"
#include "base/descriptor.hpp"

namespace weft::detail {
namespace {

constexpr int max_gid_index = 255; // ibv_global_route has 8 bits for it.

bool is_ipv4(const gid& value) {
  constexpr auto mapped = std::array<std::uint8_t, 12>{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(mapped.begin(), mapped.end(), value.begin());
}

bool is_link_local(const gid& value) {
  return value[0] == 0xfe && (value[1] & 0xc0U) == 0x80;
}

std::vector<ibv_gid_entry> gids_of(const device& owner, std::uint8_t port,
                                   const ibv_port_attr& attributes) {
  auto found = std::vector<ibv_gid_entry>{};
  for (int index = 0; index < std::min(attributes.gid_tbl_len, max_gid_index + 1); ++index) {
    auto entry = ibv_gid_entry{};
    if (::ibv_query_gid_ex(owner.context(), port, static_cast<std::uint32_t>(index), &entry, 0) ==
        0) {
      found.push_back(entry);
    }
  }
  return found;
}

/// Takes the GID that `rank` puts highest, and of equals a RoCE v2 one. Zero rules one out.
template <class Rank>
result<route> best_route(const device& owner, std::uint8_t port, const Rank& rank) {
  auto best = route{.port = port};
  if (::ibv_query_port(owner.context(), port, &best.attributes) != 0 ||
      best.attributes.state != IBV_PORT_ACTIVE) {
    return fail(errc::transport_unavailable,
                "RDMA port " + owner.port_name(port) + " is not active");
  }
  int best_rank = 1;
  for (const auto& entry : gids_of(owner, port, best.attributes)) {
    const auto value = std::bit_cast<gid>(entry.gid);
    const int suits = 2 * rank(value, entry.gid_type == IBV_GID_TYPE_IB) +
                      (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0);
    if (suits > best_rank) {
      best_rank = suits;
      best.gid_index = static_cast<std::uint8_t>(entry.gid_index);
      best.global_id = value;
    }
  }
  if (best_rank == 1) {
    return fail(errc::unreachable, "RDMA port " + owner.port_name(port) +
                                       " has no GID from which the peer's port is routed");
  }
  return best;
}

template <class SocketAddress>
bool ask_for_source(int family, SocketAddress& where) {
  // Connecting a datagram socket sends nothing.
  const auto probe = descriptor{::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  auto size = socklen_t{sizeof where};
  auto* plain = reinterpret_cast<sockaddr*>(&where);
  return ::connect(probe.get(), plain, size) == 0 && ::getsockname(probe.get(), plain, &size) == 0;
}

/// The source address of the kernel's route to an IP address.
std::optional<gid> source_for(gid peer) {
  constexpr std::uint16_t roce_port = 4791;
  if (is_ipv4(peer)) {
    auto* last_word = reinterpret_cast<std::byte*>(&peer[12]);
    auto where = sockaddr_in{AF_INET, htons(roce_port), load<in_addr>(last_word), {}};
    const bool routed = ask_for_source(AF_INET, where);
    store(last_word, where.sin_addr);
    return routed ? std::optional{peer} : std::nullopt;
  }
  auto where = sockaddr_in6{AF_INET6, htons(roce_port), 0, std::bit_cast<in6_addr>(peer), 0};
  return ask_for_source(AF_INET6, where) ? std::optional{std::bit_cast<gid>(where.sin6_addr)}
                                         : std::nullopt;
}

std::string_view type_name(const ibv_gid_entry& entry) {
  switch (entry.gid_type) {
    case IBV_GID_TYPE_ROCE_V1: return "RoCE v1";
    case IBV_GID_TYPE_ROCE_V2: return "RoCE v2";
    default: return "InfiniBand";
  }
}

std::string_view state_name(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_DOWN: return "down";
    case IBV_PORT_INIT: return "waiting for a subnet manager";
    case IBV_PORT_ARMED: return "armed";
    case IBV_PORT_ACTIVE: return "active";
    default: return "unknown";
  }
}

} // namespace

result<route> route::from(const device& owner, std::uint8_t port, const address& local) {
  const auto source = gid_of(local.host);
  const auto rank = [&](const gid& value, bool /*infiniband*/) {
    return value == source ? 4 : is_link_local(value) ? 1 : is_ipv4(value) ? 3 : 2;
  };
  return best_route(owner, port, rank).map([&](route found) {
    // Over loopback the peer is on this host, where every port leads to it.
    found.is_sure = found.global_id == source || is_loopback(local) ||
                    found.attributes.link_layer != IBV_LINK_LAYER_ETHERNET;
    return found;
  });
}

result<route> route::to(const device& owner, std::uint8_t port, const rdma_address& peer) {
  const auto source = peer.lid == 0 ? source_for(peer.global_id) : std::nullopt;
  return best_route(owner, port, [&](const gid& value, bool infiniband) {
    const bool same_subnet = std::equal(value.begin(), value.begin() + 8, peer.global_id.begin());
    const bool routed =
        infiniband ? peer.lid != 0 && same_subnet : value == source.value_or(peer.global_id);
    return routed ? 1 : 0;
  });
}

bool route::holds(const device& owner) const noexcept {
  auto entry = ibv_gid_entry{};
  auto now = ibv_port_attr{};
  return ::ibv_query_gid_ex(owner.context(), port, gid_index, &entry, 0) == 0 &&
         std::bit_cast<gid>(entry.gid) == global_id &&
         ::ibv_query_port(owner.context(), port, &now) == 0 && now.lid == attributes.lid;
}

ibv_ah_attr route::address_vector(const rdma_address& peer) const noexcept {
  auto made = ibv_ah_attr{};
  made.dlid = peer.lid;
  made.port_num = port;
  if (attributes.link_layer == IBV_LINK_LAYER_ETHERNET ||
      (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    made.is_global = 1;
    made.grh.dgid = std::bit_cast<ibv_gid>(peer.global_id);
    made.grh.sgid_index = gid_index;
    made.grh.hop_limit = 64;
  }
  return made;
}

port_report report_port(const device& owner, std::uint8_t port) {
  auto attributes = ibv_port_attr{};
  if (::ibv_query_port(owner.context(), port, &attributes) != 0) {
    return {owner.port_name(port), "unknown"};
  }
  auto report =
      port_report{owner.port_name(port), std::string{state_name(attributes.state)},
                  attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand",
                  mtu_bytes(attributes.active_mtu)};
  for (const auto& entry : gids_of(owner, port, attributes)) {
    report.gids.push_back(
        fmt::format("{} ({})", gid_text(std::bit_cast<gid>(entry.gid)), type_name(entry)));
  }
  return report;
}

} // namespace weft::detail
