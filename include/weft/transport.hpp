#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <weft/error.hpp>

namespace weft {

/// A kind of link. The values are fixed and the list is open.
enum class transport : std::uint8_t { none = 0, shm = 1, verbs = 2, tcp = 3 };

[[nodiscard]] std::string_view to_string(transport kind) noexcept;

/// Reads "shm", "verbs" or "tcp".
[[nodiscard]] result<transport> parse_transport(std::string_view name);

struct transport_report {
  transport kind = transport::none;
  bool usable = false;
  std::string reason{};               ///< Why it is not usable.
  std::string remedy{};               ///< What would make it so.
  std::vector<std::string> devices{}; ///< For verbs: the ports, as `device:port`.
};

/// Tries each transport on this machine. Any thread; needs no runtime.
[[nodiscard]] std::vector<transport_report> probe_transports();

} // namespace weft
