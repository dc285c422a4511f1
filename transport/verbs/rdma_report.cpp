#include "transport/verbs/rdma_report.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "transport/verbs/device.hpp"
#include "transport/verbs/route.hpp"

namespace weft::detail {
namespace {

std::string_view type_name(ibv_gid_type type) {
  switch (type) {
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

/// Why the port cannot be used, and the remedy. Both are empty if it can.
std::pair<std::string, std::string> find_obstacle(const device& owner, const port_state& state) {
  if (const auto other = foreign_protocol_of(*owner.context()->device)) {
    return {fmt::format("it speaks {}, and weft speaks InfiniBand and RoCE", *other),
            "switch the card to RoCE if it can do that, or else use the transport tcp"};
  }
  if (state.attributes.state == IBV_PORT_INIT) {
    return {"no subnet manager has set it up", "start one on the fabric, such as opensm"};
  }
  if (state.attributes.state != IBV_PORT_ACTIVE) {
    return {"it is not active",
            "check its cable and its switch, and on RoCE bring its interface up"};
  }
  if (!state.partition_index) {
    return {"it is not in the partition",
            "set rdma.partition_key to one that the subnet manager has given this port"};
  }
  const bool has_no_address = std::ranges::all_of(state.gids, [&](const port_gid& each) {
    return state.is_roce() && is_link_local(each.value);
  });
  if (has_no_address && owner.options().gid_index) {
    return {"it has no routable GID of this network namespace at rdma.gid_index",
            "leave that option out"};
  }
  if (has_no_address) {
    return {"it has no IP address in this network namespace", "give its interface one"};
  }
  return {};
}

std::vector<std::string> find_notes(const device& owner, const port_state& state) {
  auto notes = std::vector<std::string>{};
  if (state.wires > 1) {
    notes.push_back(fmt::format(
        "a bond of {} members: verbs opens a rail for each, and ud uses one", state.wires));
  }
  if (!owner.has_windows()) {
    notes.emplace_back(
        "no memory windows: peers share a region's key, and a large message "
        "registers its bytes each time");
  }
  if (!owner.has_shared_receives()) {
    notes.emplace_back(
        "no shared receive queues: each verbs peer pins receives of its own, so use "
        "ud for many peers");
  }
  if (owner.limits().atomic_cap == IBV_ATOMIC_NONE) {
    notes.emplace_back("no atomics of its own: rights::nic_atomic is unsupported");
  }
  if (::ibv_is_fork_initialized() == IBV_FORK_DISABLED) {
    notes.emplace_back(
        "this kernel does not copy pinned pages at a fork: a program that forks "
        "needs RDMAV_FORK_SAFE=1");
  }
  return notes;
}

port_report report_port(const device& owner, std::uint8_t port) {
  const auto state = owner.port(port);
  auto report = port_report{.name = owner.port_name(port),
                            .state = std::string{state_name(state->attributes.state)},
                            .link_layer = state->is_roce() ? "Ethernet" : "InfiniBand",
                            .mtu_bytes = mtu_bytes(state->attributes.active_mtu),
                            .speed_gbps = state->speed_gbps,
                            .numa_node = owner.numa_node()};
  for (const auto& entry : state->gids) {
    report.gids.push_back(fmt::format("{} ({})", gid_text(entry.value), type_name(entry.type)));
  }
  std::tie(report.reason, report.remedy) = find_obstacle(owner, *state);
  report.usable = report.reason.empty();
  report.notes = report.usable ? find_notes(owner, *state) : std::vector<std::string>{};
  return report;
}

} // namespace

transport_report probe_rdma(const runtime_options& options) {
  auto report = transport_report{.kind = transport::verbs,
                                 .reason = "this machine has no RDMA device",
                                 .remedy = std::string{no_device_remedy}};
  const auto listed = device_list{};
  for (auto* each : listed.devices()) {
    const auto opened = device::open(each, options);
    if (!opened) {
      report.reason = opened.error().message();
      continue;
    }
    for (unsigned number = 1; number <= (*opened)->limits().phys_port_cnt; ++number) {
      report.ports.push_back(report_port(**opened, static_cast<std::uint8_t>(number)));
    }
  }
  std::ranges::sort(report.ports, {}, &port_report::name);
  report.usable = std::ranges::any_of(report.ports, &port_report::usable);
  if (report.usable) {
    report.reason = report.remedy = "";
  } else if (!report.ports.empty()) {
    const auto& first = report.ports.front();
    report.reason = fmt::format("no RDMA port is usable; {}: {}", first.name, first.reason);
    report.remedy = first.remedy;
  }
  return report;
}

} // namespace weft::detail
