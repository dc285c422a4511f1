#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <weft/error.hpp>
#include <weft/options.hpp>

#include "socket_address.hpp"

namespace weft::libfabric {

/// An address of one of the machine's network interfaces. Each is a libfabric domain.
struct interface_address {
  std::string name;
  socket_address address;
};

/// What the user has configured: the file that FI_WEFT_CONFIG names, and then WEFT_CFG_*.
struct settings {
  /// What to tell a user who is not allowed beyond loopback.
  static constexpr std::string_view key_remedy =
      "make a key with `weft keygen`, and give every process WEFT_CFG_KEY_FILE, or key_file in "
      "the file that FI_WEFT_CONFIG names. On a trusted network, set "
      "WEFT_CFG_ALLOW_UNAUTHENTICATED=true instead";

  [[nodiscard]] static result<settings> read();

  [[nodiscard]] bool may_leave_loopback() const noexcept;

  /// Those that the `interface` option allows, best first. Without credentials, loopback is best.
  [[nodiscard]] result<std::vector<interface_address>> interfaces() const;

  runtime_options options;
};

} // namespace weft::libfabric
