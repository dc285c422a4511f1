#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// The commands' control messages are rows of little-endian 64-bit numbers.

namespace weft::cli {

template <std::size_t Count>
using numbers = std::array<std::uint64_t, Count>;

template <std::size_t Count>
[[nodiscard]] std::array<std::byte, Count * 8> encode(const numbers<Count>& values) noexcept {
  auto bytes = std::array<std::byte, Count * 8>{};
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    bytes[index] = static_cast<std::byte>(values[index / 8] >> (index % 8 * 8));
  }
  return bytes;
}

/// Gives nothing if `bytes` has the wrong length.
template <std::size_t Count>
[[nodiscard]] std::optional<numbers<Count>> decode(std::span<const std::byte> bytes) noexcept {
  if (bytes.size() != Count * 8) {
    return std::nullopt;
  }
  auto values = numbers<Count>{};
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    values[index / 8] |= std::to_integer<std::uint64_t>(bytes[index]) << (index % 8 * 8);
  }
  return values;
}

} // namespace weft::cli
