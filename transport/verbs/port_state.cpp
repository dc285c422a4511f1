#include "transport/verbs/port_state.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <memory>
#include <set>
#include <string>

#include <fmt/core.h>

#include "base/small_file.hpp"

namespace weft::detail {
namespace {

/// DSCP 26 with ECN, which is what the vendors' guides to lossless RoCE set switches up for.
constexpr std::uint8_t lossless_traffic_class = 106;
constexpr unsigned full_membership = 0x8000;

/// The number that follows `prefix` at the start of a file of the device's.
std::optional<unsigned> number_in(const ibv_device& listed, std::string_view file,
                                  std::string_view prefix) {
  const auto path = fmt::format("{}/{}", listed.ibdev_path, file);
  const auto text = read_small_file("the device's file", path, 4).value_or("");
  auto number = 0U;
  return text.starts_with(prefix) &&
                 std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number)
                         .ec == std::errc{}
             ? std::optional{number}
             : std::nullopt;
}

/// Empty if they cannot be listed.
std::set<gid> addresses_here() {
  auto found = std::set<gid>{};
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) {
    return found;
  }
  const auto list = std::unique_ptr<ifaddrs, verbs_deleter<::freeifaddrs>>{first};
  for (const auto* each = first; each != nullptr; each = each->ifa_next) {
    const auto* bytes = reinterpret_cast<const std::byte*>(each->ifa_addr);
    if (bytes != nullptr && each->ifa_addr->sa_family == AF_INET6) {
      found.insert(std::bit_cast<gid>(load<sockaddr_in6>(bytes).sin6_addr));
    } else if (bytes != nullptr && each->ifa_addr->sa_family == AF_INET) {
      auto mapped = gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
      store(reinterpret_cast<std::byte*>(&mapped[12]), load<sockaddr_in>(bytes).sin_addr);
      found.insert(mapped);
    }
  }
  return found;
}

std::vector<port_gid> read_gids(ibv_context& context, const ibv_device_attr& limits,
                                std::uint8_t port, const port_state& state,
                                const rdma_options& options) {
  // The call fails unless there is room for the entries of all the device's ports.
  auto table = std::vector<ibv_gid_entry>(
      static_cast<std::size_t>(std::max(state.attributes.gid_tbl_len, 1)) * limits.phys_port_cnt);
  const auto count = ::ibv_query_gid_table(&context, table.data(), table.size(), 0);
  table.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  const auto here = state.is_roce() ? addresses_here() : std::set<gid>{};
  auto found = std::vector<port_gid>{};
  for (const auto& entry : table) {
    const auto value = std::bit_cast<gid>(entry.gid);
    // A port's first entries are made of its MAC address, whether or not the interface has IPv6.
    const bool is_ours = here.empty() || here.contains(value) || entry.gid_index < 2;
    // ibv_global_route has 8 bits for the index.
    if (entry.port_num == port && entry.gid_index <= 255 && is_ours &&
        options.gid_index.value_or(entry.gid_index) == entry.gid_index) {
      found.push_back({value, static_cast<std::uint8_t>(entry.gid_index),
                       static_cast<ibv_gid_type>(entry.gid_type), entry.ndev_ifindex});
    }
  }
  return found;
}

/// Two limited members of a partition cannot talk to each other, so a full membership comes first.
std::optional<std::uint16_t> find_partition(ibv_context& context, std::uint8_t port,
                                            const port_state& state, const rdma_options& options) {
  if (state.is_roce()) {
    return 0;
  }
  auto limited = std::optional<std::uint16_t>{};
  for (std::uint16_t index = 0; index < state.attributes.pkey_tbl_len; ++index) {
    auto entry = __be16{};
    const unsigned key = ::ibv_query_pkey(&context, port, index, &entry) == 0 ? ntohs(entry) : 0U;
    const auto partition = key & ~full_membership;
    if (partition == 0 || (options.partition_key.value_or(key) & ~full_membership) != partition) {
      continue;
    }
    if ((key & full_membership) != 0) {
      return index;
    }
    limited = limited.value_or(index);
  }
  return limited;
}

std::size_t count_wires(unsigned interface) {
  auto name = std::array<char, IF_NAMESIZE>{};
  if (::if_indextoname(interface, name.data()) == nullptr) {
    return 1;
  }
  const auto read = [&](std::string_view file) {
    const auto path = fmt::format("/sys/class/net/{}/bonding/{}", name.data(), file);
    return read_small_file("the bond's file", path, 4).value_or("");
  };
  const auto mode = read("mode");
  return mode.starts_with("802.3ad") || mode.starts_with("balance-xor")
             ? static_cast<std::size_t>(std::ranges::count(read("slaves"), ' ')) + 1
             : 1;
}

/// Both fields have one bit set. The rates are of data, as ports are sold.
double speed_of(const ibv_port_attr& attributes) noexcept {
  constexpr auto lane_gbps = std::array{2.5, 5.0, 10.0, 10.0, 14.0, 25.0, 50.0, 100.0};
  constexpr auto lanes = std::array{1, 4, 8, 12, 2};
  const auto speed = static_cast<std::size_t>(std::countr_zero(attributes.active_speed));
  const auto width = static_cast<std::size_t>(std::countr_zero(attributes.active_width));
  return speed < lane_gbps.size() && width < lanes.size() ? lane_gbps[speed] * lanes[width] : 0;
}

} // namespace

port_state port_state::read(ibv_context& context, const ibv_device_attr& limits, std::uint8_t port,
                            const rdma_options& options) {
  auto state = port_state{};
  if (::ibv_query_port(&context, port, &state.attributes) != 0) {
    return {};
  }
  state.gids = read_gids(context, limits, port, state, options);
  state.partition_index = find_partition(context, port, state, options);
  state.speed_gbps = speed_of(state.attributes);
  if (state.is_roce() && !state.gids.empty()) { // The first is the bond's own, and not a VLAN's.
    state.wires = count_wires(state.gids.front().interface);
  }
  if (options.traffic_class || !state.is_roce()) {
    state.traffic_class = static_cast<std::uint8_t>(options.traffic_class.value_or(0));
  } else { // NVIDIA's own driver has this file, in which an administrator sets the port's class.
    state.traffic_class = static_cast<std::uint8_t>(
        number_in(*context.device, fmt::format("tc/{}/traffic_class", port), "Global tclass=")
            .value_or(lossless_traffic_class));
  }
  return state;
}

std::optional<unsigned> numa_node_of(const ibv_device& listed) {
  return number_in(listed, "device/numa_node", ""); // It has -1 for none.
}

} // namespace weft::detail
