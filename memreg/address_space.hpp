#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <weft/error.hpp>

#include "base/bytes.hpp"
#include "base/failure.hpp"

// Stretches of this process's address space, and what the kernel has there.

namespace weft::detail {

[[nodiscard]] std::size_t page_bytes() noexcept;

struct address_range {
  [[nodiscard]] static address_range of(const_bytes bytes) noexcept {
    const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
    return {start, start + bytes.size()};
  }

  /// For a range that the host gave: refuses one that is empty or wraps around.
  [[nodiscard]] static result<address_range> checked(const_bytes bytes);

  [[nodiscard]] std::size_t size() const noexcept { return end - begin; }

  [[nodiscard]] std::byte* data() const noexcept {
    return reinterpret_cast<std::byte*>(begin); // NOLINT(performance-no-int-to-ptr)
  }

  [[nodiscard]] bool contains(address_range inner) const noexcept {
    return begin <= inner.begin && inner.end <= end;
  }

  [[nodiscard]] std::size_t overlap(address_range other) const noexcept {
    const auto from = std::max(begin, other.begin);
    return std::max(from, std::min(end, other.end)) - from;
  }

  [[nodiscard]] address_range hull(address_range other) const noexcept {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }

  /// The whole pages that it touches.
  [[nodiscard]] address_range pages() const noexcept {
    const auto mask = page_bytes() - 1;
    return {begin & ~mask, (end + mask) & ~mask};
  }

  /// The error for a range that is not all mapped and readable.
  [[nodiscard]] failure unmapped() const;

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

/// `unmapped_memory` if part of it is not mapped, whatever the protection of the rest.
[[nodiscard]] result<> check_mapped(address_range range);

/// Empty if there is none.
[[nodiscard]] std::optional<std::size_t> memlock_limit() noexcept;

} // namespace weft::detail
