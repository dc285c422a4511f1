#pragma once

#include <array>
#include <cstdint>

namespace weft::detail {

/// 128 random bits that show who their bearer is.
using secret = std::array<std::uint64_t, 2>;

/// Its time does not tell how much of a guess was right.
[[nodiscard]] constexpr bool same_secret(const secret& left, const secret& right) noexcept {
  return ((left[0] ^ right[0]) | (left[1] ^ right[1])) == 0;
}

} // namespace weft::detail
