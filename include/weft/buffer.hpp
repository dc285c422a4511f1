#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

#include <weft/message.hpp>
#include <weft/region.hpp>

namespace weft {

namespace detail {

/// An rvalue that may own its bytes, such as a std::vector, and unlike a std::span.
template <class Bytes>
concept temporary_container =
    !std::is_lvalue_reference_v<Bytes> && !std::ranges::borrowed_range<Bytes> &&
    std::constructible_from<std::remove_cvref_t<Bytes>, Bytes> &&
    std::convertible_to<std::remove_cvref_t<Bytes>&, std::span<const std::byte>>;

} // namespace detail

/// An operation's local memory: anything that converts to a span of bytes, or a slice of a region.
/// weft takes a slice, or a container that is a temporary or is moved in, and keeps it for as long
/// as it needs the bytes. Anything else stays the host's. A container of 64 KiB or more is moved
/// from even if the operation is refused: to try again, keep the `pending` and start that again.
template <class Byte>
struct buffer {
  buffer() noexcept = default;

  template <std::convertible_to<std::span<Byte>> Bytes>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload)
  buffer(Bytes&& whole) noexcept(!is_taken<Bytes>) {
    if constexpr (is_taken<Bytes>) {
      take(std::forward<Bytes>(whole));
    } else {
      bytes = std::span<Byte>{whole};
    }
  }

  buffer(const region_slice& slice) noexcept : bytes{slice.bytes()}, owner{slice.owner()} {}

  std::span<Byte> bytes{};
  std::shared_ptr<void> owner{};

private:
  template <class Bytes>
  static constexpr bool is_taken = std::is_const_v<Byte> && detail::temporary_container<Bytes>;

  template <class Bytes>
  void take(Bytes&& whole) {
    // A small one is copied, so its owner can offer it again after `would_block`.
    if (const auto seen = std::span<Byte>{whole}; seen.size() < large_message_bytes) {
      // NOLINTNEXTLINE(*-c-arrays)
      auto copy = std::make_shared_for_overwrite<std::byte[]>(seen.size());
      bytes = {copy.get(), std::ranges::copy(seen, copy.get()).out};
      owner = std::move(copy);
      return;
    }
    auto kept = std::make_shared<std::remove_cvref_t<Bytes>>(std::forward<Bytes>(whole));
    bytes = *kept;
    owner = std::move(kept);
  }
};

/// One range of a batch. Its memory stays the host's, so it must not be a temporary.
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
