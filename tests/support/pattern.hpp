#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <vector>

// Payloads in which every byte depends on the message's label and on its own offset, so that a
// torn, shifted or stale one shows.

namespace weft::test {

using byte_vector = std::vector<std::byte>;

inline constexpr std::size_t kib = std::size_t{1} << 10U;
inline constexpr std::size_t mib = std::size_t{1} << 20U;

/// A message's place in one of several streams. It is the first word of the payload.
struct label {
  std::uint32_t stream = 0;
  std::uint32_t index = 0;
};

[[nodiscard]] constexpr std::uint64_t pattern_word(label name, std::size_t offset) noexcept {
  const auto first = (std::uint64_t{name.stream} << 32U) | name.index;
  return first + offset * (0x9e37'79b9'7f4a'7c15U + 2 * first);
}

inline void fill(std::span<std::byte> bytes, label name) noexcept {
  auto offset = std::size_t{0};
  for (; offset + sizeof(label) <= bytes.size(); offset += sizeof(label)) {
    const auto word = pattern_word(name, offset);
    std::memcpy(&bytes[offset], &word, sizeof word);
  }
  if (offset < bytes.size()) {
    const auto word = pattern_word(name, offset);
    std::memcpy(&bytes[offset], &word, bytes.size() - offset);
  }
}

[[nodiscard]] inline byte_vector pattern(label name, std::size_t size = sizeof(label)) {
  auto bytes = byte_vector(size);
  fill(bytes, name);
  return bytes;
}

[[nodiscard]] inline bool matches(std::span<const std::byte> bytes, label name) noexcept {
  auto offset = std::size_t{0};
  for (; offset + sizeof(label) <= bytes.size(); offset += sizeof(label)) {
    const auto word = pattern_word(name, offset);
    if (std::memcmp(&bytes[offset], &word, sizeof word) != 0) {
      return false;
    }
  }
  const auto word = pattern_word(name, offset);
  return offset == bytes.size() || std::memcmp(&bytes[offset], &word, bytes.size() - offset) == 0;
}

/// Zero if the payload is too short to have one.
[[nodiscard]] inline label label_of(std::span<const std::byte> bytes) noexcept {
  auto word = std::uint64_t{0};
  if (bytes.size() >= sizeof word) {
    std::memcpy(&word, bytes.data(), sizeof word);
  }
  return {static_cast<std::uint32_t>(word >> 32U), static_cast<std::uint32_t>(word)};
}

/// Checks that each stream arrives whole, in order and without repeats.
struct tally {
  std::size_t messages = 0;
  std::size_t bytes = 0;
  std::map<std::uint32_t, std::uint32_t> next_index{};
  std::string fault{}; ///< The first one.

  void take(std::span<const std::byte> payload) {
    const auto name = label_of(payload);
    auto& next = next_index[name.stream];
    const auto whole = payload.size() >= sizeof(label) && matches(payload, name);
    if (fault.empty() && (!whole || name.index != next)) {
      fault = "stream " + std::to_string(name.stream) + " expected message " +
              std::to_string(next) + " and got " + std::to_string(name.index) +
              (whole ? "" : ", damaged");
    }
    next = name.index + 1;
    ++messages;
    bytes += payload.size();
  }
};

} // namespace weft::test
