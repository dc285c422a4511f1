#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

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

  [[nodiscard]] std::size_t rails() const noexcept { return count_; }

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

/// Deals a sender's fragments out to the rails in turn. A slower rail earns its bytes from what the
/// fastest ones carry, so that it keeps to its share of short messages too.
class rail_turns {
public:
  struct turn {
    std::size_t rail;
    std::size_t max_bytes;
  };

  /// Passes over the rails that have earned too little to be worth a fragment.
  [[nodiscard]] turn next(const rail_balance& balance) const noexcept {
    constexpr std::size_t least_bytes = 4096;
    auto rail = next_;
    while (balance.share(rail) < 1 && earned_[rail] < least_bytes) {
      rail = (rail + 1) % balance.rails();
    }
    return {rail, balance.share(rail) < 1 ? earned_[rail] : ~std::size_t{0}};
  }

  void take(const rail_balance& balance, std::size_t rail, std::size_t bytes) noexcept {
    next_ = (rail + 1) % balance.rails();
    if (balance.share(rail) < 1) {
      earned_[rail] = 0;
      return;
    }
    auto fastest_rails = 0.0;
    for (std::size_t each = 0; each < balance.rails(); ++each) {
      fastest_rails += balance.share(each) < 1 ? 0 : 1;
    }
    for (std::size_t each = 0; each < balance.rails(); ++each) {
      const auto share = balance.share(each);
      const auto earned = share * static_cast<double>(bytes) / fastest_rails;
      earned_[each] = share < 1 ? earned_[each] + static_cast<std::size_t>(earned) : 0;
    }
  }

private:
  std::size_t next_ = 0;
  std::array<std::size_t, max_rails> earned_{};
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
