#pragma once

#include <algorithm>
#include <cstddef>

namespace weft::detail {

/// How many of one peer's requests a host may hold unanswered.
///
/// A reply needs no credit, so each request that a host holds is memory that it may be about to
/// take. The window starts small and grows with each reply, up to as many replies of the last one's
/// size as fit the budget. A host may also be waiting for more requests before it answers any, so
/// the window is widened while no reply comes.
class call_window {
public:
  static constexpr std::size_t min_requests = 16;
  static constexpr std::size_t first_requests = 64;

  explicit call_window(std::size_t budget_bytes) noexcept : budget_bytes_{budget_bytes} {}

  [[nodiscard]] bool admits(std::size_t held) const noexcept { return held < requests_; }

  void note_reply(std::size_t size) noexcept {
    const auto fitting = budget_bytes_ / std::max<std::size_t>(size, 1);
    requests_ = std::min(requests_ + 1, std::max(fitting, min_requests));
  }

  /// The host holds `held` requests, and has answered none for a while.
  void widen(std::size_t held) noexcept { requests_ = std::max(requests_, 2 * held); }

private:
  std::size_t budget_bytes_;
  std::size_t requests_ = first_requests;
};

} // namespace weft::detail
