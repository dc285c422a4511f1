#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "base/time.hpp"
#include "transport/link.hpp"

namespace weft::detail {

/// Sizes each rail's fragments so that all rails take about as long over theirs. Otherwise a link
/// moves at its slowest rail's rate times the number of rails.
///
/// It begins with the ports' speeds, and goes on with what it measures, since the slow part may be
/// a switch or the peer's port.
class rail_balance {
public:
  static constexpr double least_share = 1.0 / 128;

  explicit rail_balance(std::span<const double> speeds) noexcept : count_{speeds.size()} {
    std::ranges::copy(speeds, shares_.begin());
    scale_shares();
  }

  /// The rail took that long over those bytes, not counting their wait behind earlier ones.
  void note(std::size_t rail, std::size_t bytes, duration busy) noexcept {
    constexpr double kept = 0.75;
    auto& [moved, seconds] = recent_[rail];
    moved = kept * moved + static_cast<double>(bytes);
    seconds = kept * seconds + std::chrono::duration<double>{busy}.count();
    const auto all = std::span{recent_}.first(count_);
    if (std::ranges::all_of(all, [](const measure& each) { return each.seconds > 0; })) {
      std::ranges::transform(all, shares_.begin(),
                             [](const measure& each) { return each.bytes / each.seconds; });
      scale_shares();
    }
  }

  /// Of the fastest rail's fragment. From least_share to 1.
  [[nodiscard]] double share(std::size_t rail) const noexcept { return shares_[rail]; }

private:
  struct measure {
    double bytes = 0;
    double seconds = 0;
  };

  void scale_shares() noexcept {
    const auto fastest = std::ranges::max(shares_);
    for (auto& each : std::span{shares_}.first(count_)) {
      // Near enough is equal, so that noise does not starve a rail. A slow one errs on the side of
      // finishing early, since the others wait for it.
      each = 3 * each >= 2 * fastest ? 1 : std::max(0.9 * each / fastest, least_share);
    }
  }

  std::size_t count_;
  std::array<double, max_rails> shares_{};
  std::array<measure, max_rails> recent_{};
};

/// Measures how long each rail is busy with a request. A rail completes its requests in order.
class rail_stopwatch {
public:
  [[nodiscard]] duration finish(std::size_t rail, time_point posted, time_point now) noexcept {
    return now - std::max(posted, std::exchange(finished_at_[rail], now));
  }

private:
  std::array<time_point, max_rails> finished_at_{};
};

} // namespace weft::detail
