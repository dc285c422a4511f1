#include "transport/verbs/route.hpp"

#include <algorithm>
#include <bit>

#include "base/address.hpp"
#include "base/failure.hpp"
#include "transport/verbs/ip_routes.hpp"

namespace weft::detail {
namespace {

constexpr int is_own_address = 1000; ///< A fit above that of any route.

/// Takes the GID that `fit_of` puts highest, and of equals a RoCE v2 one. Zero rules one out.
template <class Fit>
result<route> best_route(const device& owner, std::uint8_t port, const Fit& fit_of) {
  const auto state = owner.port(port);
  if (state->attributes.state != IBV_PORT_ACTIVE) {
    return fail(errc::transport_unavailable,
                "RDMA port " + owner.port_name(port) + " is not active");
  }
  if (!state->partition_index) {
    return fail(errc::unreachable, "RDMA port " + owner.port_name(port) +
                                       " is not in the partition of rdma.partition_key");
  }
  auto best = route{.port = port,
                    .attributes = state->attributes,
                    .partition_index = *state->partition_index,
                    .traffic_class = state->traffic_class,
                    .service_level = static_cast<std::uint8_t>(owner.options().service_level),
                    .speed_gbps = state->speed_gbps,
                    .wires = state->wires};
  if (state->is_roce()) {
    best.attributes.lid = 0; // irdma reports 1, and release 0.1 takes a LID to mean InfiniBand.
  }
  auto is_v2 = false;
  for (const auto& entry : state->gids) {
    const auto found = std::pair{fit_of(entry), entry.type == IBV_GID_TYPE_ROCE_V2};
    if (found.first != 0 && found > std::pair{best.fit, is_v2}) {
      std::tie(best.fit, is_v2) = found;
      best.gid_index = entry.index;
      best.global_id = entry.value;
    }
  }
  if (best.fit == 0) {
    return fail(errc::unreachable, "RDMA port " + owner.port_name(port) +
                                       " has no GID from which the peer's port is routed");
  }
  return best;
}

} // namespace

result<route> route::from(const device& owner, std::uint8_t port, const address& local) {
  const auto source = gid_of(local.host);
  const auto fit_of = [&](const port_gid& each) {
    return each.value == source ? 4 : is_link_local(each.value) ? 1 : is_ipv4(each.value) ? 3 : 2;
  };
  return best_route(owner, port, fit_of).map([&](route found) {
    // Over loopback the peer is on this host, where every port leads to it.
    found.is_sure = found.global_id == source || is_loopback(local) ||
                    found.attributes.link_layer != IBV_LINK_LAYER_ETHERNET;
    return found;
  });
}

result<route> route::to(const device& owner, std::uint8_t port, const rdma_address& peer,
                        bool peer_is_roce) {
  const auto source = peer_is_roce ? default_source_for(peer.global_id) : std::nullopt;
  return best_route(owner, port, [&](const port_gid& each) {
    if ((each.type != IBV_GID_TYPE_IB) != peer_is_roce) {
      return 0;
    }
    if (!peer_is_roce) {
      const bool same_subnet =
          std::ranges::equal(std::span{each.value}.first(8), std::span{peer.global_id}.first(8));
      return !same_subnet ? 0 : each.value == peer.global_id ? 2 : 1;
    }
    if (each.value == source.value_or(peer.global_id) && each.value == peer.global_id) {
      return is_own_address;
    }
    // The longest prefix wins, and of equals the address that an unbound socket would have.
    const auto prefix = route_prefix(each, peer.global_id);
    return (prefix ? 2 * *prefix + 2 : 0) + (each.value == source ? 1 : 0);
  });
}

bool route::holds(const device& owner) const {
  const auto now = owner.port(port);
  return (now->is_roce() || now->attributes.lid == attributes.lid) &&
         now->partition_index == partition_index &&
         std::ranges::any_of(now->gids, [this](const port_gid& each) {
           return each.index == gid_index && each.value == global_id;
         });
}

ibv_ah_attr route::address_vector(const rdma_address& peer) const noexcept {
  auto made = ibv_ah_attr{};
  made.dlid = peer.lid;
  made.sl = service_level;
  made.port_num = port;
  if (attributes.link_layer == IBV_LINK_LAYER_ETHERNET ||
      (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    made.is_global = 1;
    made.grh.dgid = std::bit_cast<ibv_gid>(peer.global_id);
    made.grh.sgid_index = gid_index;
    made.grh.hop_limit = 64;
    made.grh.traffic_class = traffic_class;
  }
  return made;
}

} // namespace weft::detail
