#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.hpp"

namespace weft::detail {

/// Waits that grow with each failure in a row: none, then `first`, doubling up to `longest`. Each
/// is drawn from the upper half of its range, so that peers cut together do not return together.
class backoff {
public:
  constexpr backoff(duration first, duration longest) noexcept : first_{first}, longest_{longest} {}

  /// `entropy` is any random number.
  [[nodiscard]] constexpr duration next(std::uint64_t entropy) noexcept {
    const auto ceiling = ceiling_;
    ceiling_ = std::clamp(2 * ceiling, first_, longest_);
    const auto spread = static_cast<std::uint64_t>(ceiling.count() / 2) + 1;
    return ceiling - duration{static_cast<duration::rep>(entropy % spread)};
  }

  constexpr void reset() noexcept { ceiling_ = duration::zero(); }

private:
  duration first_;
  duration longest_;
  duration ceiling_{};
};

} // namespace weft::detail
