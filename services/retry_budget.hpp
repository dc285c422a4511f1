#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace weft::detail {

/// Keeps retries to a share of the calls, so that they cannot multiply the load on servers that are
/// failing. Time earns a few too, for a client that makes few calls.
class retry_budget {
public:
  using time_point = std::chrono::steady_clock::time_point;

  static constexpr double earned_each_second = 10;

  retry_budget(double share, std::size_t most, time_point now) noexcept
      : share_{share}, most_{static_cast<double>(most)}, saved_{most_}, earned_at_{now} {}

  void note_call() noexcept { earn(share_); }

  [[nodiscard]] bool try_spend(time_point now) noexcept {
    earn(earned_each_second * std::chrono::duration<double>{now - earned_at_}.count());
    earned_at_ = now;
    const bool has_one = saved_ >= 1;
    saved_ -= has_one ? 1 : 0;
    return has_one;
  }

private:
  void earn(double retries) noexcept { saved_ = std::min(saved_ + retries, most_); }

  double share_;
  double most_;
  double saved_;
  time_point earned_at_;
};

} // namespace weft::detail
