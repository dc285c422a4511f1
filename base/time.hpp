#pragma once

#include <algorithm>
#include <chrono>

#include <weft/options.hpp>

namespace weft::detail {

using time_point = std::chrono::time_point<std::chrono::steady_clock, duration>;

inline constexpr time_point never = time_point::max();

/// `start + span` for any span that a host may pass: a huge one means never, a negative one now.
[[nodiscard]] constexpr time_point after(time_point start, duration span) noexcept {
  return span >= never - start ? never : start + std::max(span, duration::zero());
}

} // namespace weft::detail
