#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <weft/region.hpp>

namespace weft {

/// An operation's local memory: anything that converts to a span of bytes, or a slice of a region,
/// which weft then keeps alive for as long as it needs it.
template <class Byte>
struct buffer {
  buffer() noexcept = default;

  template <std::convertible_to<std::span<Byte>> Bytes>
  buffer(Bytes&& whole) noexcept : bytes{whole} {} // NOLINT(bugprone-forwarding-reference-overload)

  buffer(const region_slice& slice) noexcept : bytes{slice.bytes()}, owner{slice.owner()} {}

  std::span<Byte> bytes{};
  std::shared_ptr<void> owner{};
};

/// One range of a batch.
template <class Byte>
struct transfer_part {
  std::span<Byte> local{};
  region_descriptor region{};
  std::uint64_t offset = 0; ///< From the start of the region.
};

using put_part = transfer_part<const std::byte>;
using get_part = transfer_part<std::byte>;

inline constexpr std::size_t max_batch_parts = 1024;

/// The values are fixed and the list is open. Addition wraps around.
enum class atomic_op : std::uint8_t {
  add = 0,
  bit_and = 1,
  bit_or = 2,
  bit_xor = 3,
  min = 4,
  max = 5,
  swap = 6,
};

/// Its sign decides what `min` and `max` mean.
template <class T>
concept atomic_word = std::same_as<T, std::uint32_t> || std::same_as<T, std::uint64_t> ||
                      std::same_as<T, std::int32_t> || std::same_as<T, std::int64_t>;

} // namespace weft
