#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/error.hpp>

namespace weft {

struct runtime_options; // In weft/options.hpp.

/// A kind of link. The values are fixed and the list is open.
enum class transport : std::uint8_t { none = 0, shm = 1, verbs = 2, tcp = 3, ud = 4 };

[[nodiscard]] std::string_view to_string(transport kind) noexcept;

/// A port of an RDMA device.
struct port_report {
  std::string name{};       ///< As `device:port`.
  std::string state{};      ///< Such as "active" or "down".
  std::string link_layer{}; ///< "InfiniBand" or "Ethernet".
  std::size_t mtu_bytes = 0;
  std::vector<std::string> gids{}; ///< Each with its type, as in "::ffff:192.0.2.1 (RoCE v2)".
  double speed_gbps = 0;           ///< 0 if the port does not say.
  std::optional<unsigned> numa_node{};
  bool usable = false;
  std::string reason{}; ///< Why it is not usable.
  std::string remedy{};
  std::vector<std::string> notes{}; ///< What is unusual about it, and what follows from that.
};

struct transport_report {
  transport kind = transport::none;
  bool usable = false;
  std::string reason{};             ///< Why it is not usable.
  std::string remedy{};             ///< What would make it so.
  std::vector<port_report> ports{}; ///< For verbs and ud.
};

/// Tries each transport on this machine. Any thread; needs no runtime.
[[nodiscard]] std::vector<transport_report> probe_transports();

/// The same for a runtime with that runtime_options::rdma.
[[nodiscard]] std::vector<transport_report> probe_transports(const runtime_options& options);

} // namespace weft
