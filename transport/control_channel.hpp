#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transport/network.hpp"
#include "transport/protocol/handshake.hpp"

namespace weft::detail {

/// Handshake messages over a connection. It never reads past the end of one, so the connection
/// can go on as a link.
class control_channel {
public:
  explicit control_channel(std::unique_ptr<stream> connection) noexcept
      : connection_{std::move(connection)} {}

  [[nodiscard]] stream& connection() const noexcept { return *connection_; }
  [[nodiscard]] std::unique_ptr<stream> release() noexcept { return std::move(connection_); }

  /// `would_block` if nothing could be written, as while a dial is under way.
  [[nodiscard]] result<> send(const handshake::message& value);

  /// Says why, if it can. The caller then drops the connection.
  void refuse(handshake::reason why, std::uint64_t hint = 0);

  /// Empty until a whole message has come.
  [[nodiscard]] result<std::optional<handshake::message>> receive();

private:
  std::unique_ptr<stream> connection_;
  std::string partial_;
};

} // namespace weft::detail
