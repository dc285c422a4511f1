#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <weft/error.hpp>

namespace weft {

/// Where a node listens: a name or a numeric address, and a TCP port.
struct address {
  std::string host{}; ///< Without brackets.
  std::uint16_t port = 0;

  /// Reads `store-1:7400`, `192.0.2.1:7400` or `[::1]:7400`.
  [[nodiscard]] static result<address> parse(std::string_view text);

  friend bool operator==(const address&, const address&) = default;
};

/// The form that address::parse reads.
[[nodiscard]] std::string to_string(const address& where);

} // namespace weft
