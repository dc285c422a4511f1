#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

// What one middleman sends another, as docs/protocol.md has it. Each envelope is one message.

namespace weft::detail::remote {

/// A kind that a node does not know is forwarded, or else ignored.
enum class envelope_kind : std::uint8_t {
  message = 0,
  monitor = 1, ///< `from` has a proxy for `receiver`, and wants its `down`.
  down = 2,    ///< `sender` has exited. The body is the reason.
  link = 3,
  unlink = 4,
  join = 5,         ///< The dialler's first: `from` will use this session.
  node_down = 6,    ///< This neighbour no longer reaches the node in `from`.
  fence = 7,        ///< The last that `from` sends by this way, now that it has a direct one.
  fence_passed = 8, ///< The answer.
};

inline constexpr std::size_t max_node_name_bytes = 255;
/// An envelope that has been forwarded this often is going round in a circle.
inline constexpr std::uint8_t max_hops = 16;

/// It views its names and its body. A node's name is its id, as CAF serialises that.
struct envelope {
  static constexpr std::size_t header_bytes = 28;
  static constexpr std::size_t max_overhead_bytes = header_bytes + 2 * max_node_name_bytes;

  envelope_kind kind = envelope_kind::message;
  std::uint8_t hops = 0;
  std::uint64_t sender = 0; ///< An actor's id, or 0.
  std::uint64_t receiver = 0;
  std::uint64_t id = 0;    ///< CAF's, which pairs a response with its request.
  std::string_view from{}; ///< The sender's node. Empty for the node at this end of the session.
  std::string_view to{};   ///< Empty for the node at the other end.
  std::span<const std::byte> body{};

  [[nodiscard]] static std::optional<envelope> parse(std::span<const std::byte> bytes) noexcept;

  /// On the wire, `from`, `to` and `body` follow it.
  [[nodiscard]] std::array<std::byte, header_bytes> header() const noexcept;
};

} // namespace weft::detail::remote
