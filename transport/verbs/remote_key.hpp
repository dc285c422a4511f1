#pragma once

#include <array>
#include <compare>

#include <weft/region.hpp>

#include "memreg/remote_range.hpp"
#include "transport/link.hpp"

namespace weft::detail {

/// Names a region or a grant. It is the body of a recall and of a return.
struct key_name {
  [[nodiscard]] static key_name of(const remote_range& range) noexcept {
    return {range.incarnation, range.key, range.generation};
  }

  std::uint64_t incarnation = 0;
  std::uint64_t key = 0;
  std::uint64_t generation = 0;

  friend std::strong_ordering operator<=>(const key_name&, const key_name&) = default;
};

/// What a NIC needs to use a peer's region by itself. With no rights it is a refusal.
struct key_grant {
  key_name name{};
  std::uint64_t first = 0; ///< What descriptors call its first byte.
  std::uint64_t length = 0;
  std::uint64_t address = 0;
  std::array<std::uint32_t, max_rails> keys{};
  std::uint32_t access = 0; ///< The bits of weft::rights.
  std::uint32_t atomics_rail = 0;
};

/// Keys that one link has lent before it recalls the oldest.
inline constexpr std::size_t max_lent_keys = 256;

} // namespace weft::detail
