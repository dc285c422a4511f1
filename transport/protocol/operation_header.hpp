#pragma once

#include <cstdint>
#include <optional>

#include <boost/container/small_vector.hpp>

#include <weft/metadata.hpp>

#include "memreg/remote_range.hpp"
#include "transport/protocol/frame.hpp"

// What stands in front of the payload of any operation but a plain message.

namespace weft::detail {

/// An atomic's id field is its atomic_op, with this bit for signed operands.
inline constexpr std::uint16_t signed_atomic = 0x100;

/// With this bit it is for the NIC, and a target that gets it refuses it.
inline constexpr std::uint16_t nic_atomic = 0x200;

[[nodiscard]] constexpr bool is_nic_atomic(frame_header header) noexcept {
  return header.kind() == operation_kind::atomic &&
         (static_cast<std::uint16_t>(header.id) & nic_atomic) != 0;
}

/// An operation as the target sees it. `body` is the operation header and, unless it is large, the
/// payload.
struct arrival {
  frame_header header;
  message_number number = 0;
  const_bytes body;
  const_bytes listed_ranges{}; ///< Of a transfer.
};

struct operation_header {
  /// Empty if the body is too short for its kind.
  [[nodiscard]] static std::optional<operation_header> read(const arrival& arrived) noexcept {
    const auto header = arrived.header;
    const auto kind = header.kind();
    const bool has_immediate = (header.flags & frame_flag::has_immediate) != 0;
    const std::size_t operands = kind == operation_kind::atomic   ? 2
                                 : kind == operation_kind::tagged ? 1
                                                                  : 0;
    const bool lists = kind == operation_kind::put || kind == operation_kind::get;
    const auto ranges = lists ? static_cast<std::size_t>(header.id) : operands / 2;
    const auto words_bytes = 8 * (operands + (has_immediate ? 1 : 0));
    auto size = words_bytes + ranges * sizeof(remote_range);
    if (arrived.body.size() < size) {
      return std::nullopt;
    }
    auto metadata = std::optional{const_bytes{}};
    if (kind == operation_kind::call && (header.flags & frame_flag::has_metadata) != 0)
        [[unlikely]] {
      metadata = read_metadata(arrived.body.subspan(size));
      if (!metadata) {
        return std::nullopt;
      }
      size += frame_bytes(metadata->size());
    }
    const auto* next = arrived.body.data();
    const auto take = [&next] { return load<std::uint64_t>(std::exchange(next, next + 8)); };
    return operation_header{has_immediate ? std::optional{take()} : std::nullopt,
                            operands >= 1 ? take() : 0,
                            operands >= 2 ? take() : 0,
                            is_transfer(header)
                                ? arrived.listed_ranges
                                : arrived.body.subspan(words_bytes, ranges * sizeof(remote_range)),
                            arrived.body.subspan(size),
                            *metadata};
  }

  /// Its size in 64 bits, and then its bytes, padded as a frame's are.
  [[nodiscard]] static std::optional<const_bytes> read_metadata(const_bytes rest) noexcept {
    const auto size = rest.size() >= 8 ? load<std::uint64_t>(rest.data()) : max_metadata_bytes + 1;
    return size <= max_metadata_bytes && frame_bytes(size) <= rest.size()
               ? std::optional{rest.subspan(8, size)}
               : std::nullopt;
  }

  [[nodiscard]] std::size_t range_count() const noexcept {
    return ranges.size() / sizeof(remote_range);
  }

  [[nodiscard]] remote_range range(std::size_t index) const noexcept {
    return load<remote_range>(ranges.data() + index * sizeof(remote_range));
  }

  std::optional<std::uint64_t> immediate; ///< Remote data, or a call's deadline or time-out.
  std::uint64_t first;                    ///< A tag, or an atomic's operand.
  std::uint64_t second;                   ///< What a compare-and-swap expects.
  const_bytes ranges; ///< Of remote_range. A peer's ring can change: read each once.
  const_bytes payload;
  const_bytes metadata; ///< Of a call. On the wire it comes before the payload.
};

/// An operation header being written, in the order of the members above.
class operation_header_bytes {
public:
  template <class Field>
  void add(const Field& field) {
    add_bytes(bytes_of(field));
  }

  void add_bytes(const_bytes more) { bytes_.insert(bytes_.end(), more.begin(), more.end()); }

  void add_metadata(const_bytes packed) {
    add(std::uint64_t{packed.size()});
    add_bytes(packed);
    bytes_.resize(bytes_.size() + -packed.size() % 8);
  }

  [[nodiscard]] const_bytes bytes() const noexcept { return {bytes_.data(), bytes_.size()}; }

private:
  boost::container::small_vector<std::byte, 64> bytes_;
};

} // namespace weft::detail
