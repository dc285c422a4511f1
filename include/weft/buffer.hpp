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

/// The most ranges of a transfer or a grant, and the most buffers of a buffer_list.
inline constexpr std::size_t max_transfer_ranges = 1'500'000;

namespace detail {

struct buffer_parts;

/// An rvalue that may own its bytes, such as a std::vector, and unlike a std::span.
template <class Bytes>
concept temporary_container =
    !std::is_lvalue_reference_v<Bytes> && !std::ranges::borrowed_range<Bytes> &&
    std::constructible_from<std::remove_cvref_t<Bytes>, Bytes> &&
    std::convertible_to<std::remove_cvref_t<Bytes>&, std::span<const std::byte>>;

} // namespace detail

template <class Byte>
struct buffer;

/// Several buffers that stand for one: a message is sent from them, or received into them, in turn.
/// A large message is not copied together first. `Byte` is `const std::byte` for a list that is
/// only read, or `std::byte`.
///
/// It is made once and used any number of times. Copies name the same list. Any thread.
template <class Byte>
class buffer_list {
public:
  /// Checks that the memory is mapped, and names the first buffer that is not by its index. The
  /// memory stays the host's, unless `owner` keeps it: weft holds that while it needs the bytes.
  [[nodiscard]] static result<buffer_list> of(std::span<const std::span<Byte>> buffers,
                                              std::shared_ptr<void> owner = {});

  [[nodiscard]] std::size_t size_bytes() const noexcept;

private:
  template <class Other>
  friend struct buffer;
  explicit buffer_list(std::shared_ptr<detail::buffer_parts> parts) noexcept
      : parts_{std::move(parts)} {}

  std::shared_ptr<detail::buffer_parts> parts_;
};

/// An operation's local memory: anything that converts to a span of bytes, a slice of a region, or
/// a buffer_list.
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

  template <class Other>
    requires std::convertible_to<Other*, Byte*>
  buffer(const buffer_list<Other>& list) noexcept : owner{list.parts_}, parts{list.parts_.get()} {}

  std::span<Byte> bytes{}; ///< Empty for a list.
  std::shared_ptr<void> owner{};
  const detail::buffer_parts* parts = nullptr; ///< Of a list. `owner` keeps it.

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

/// One range of a batch or a transfer. Its memory stays the host's, so it must not be a temporary.
template <class Byte>
struct transfer_part {
  std::span<Byte> local{};
  region_descriptor region{};
  std::uint64_t offset = 0; ///< From the start of the region.
};

using put_part = transfer_part<const std::byte>;
using get_part = transfer_part<std::byte>;

inline constexpr std::size_t max_batch_parts = 1024; ///< A weft::transfer takes more.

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
