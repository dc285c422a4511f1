#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/failure.hpp"
#include "base/time.hpp"

// What a supervisor decides, with Erlang's meanings.

namespace weft::detail {

enum class restart_kind : std::uint8_t { permanent, transient, temporary };

[[nodiscard]] constexpr bool wants_restart(restart_kind kind, bool failed) noexcept {
  switch (kind) {
    case restart_kind::permanent: return true;
    case restart_kind::transient: return failed;
    case restart_kind::temporary: return false;
  }
  return false;
}

/// An exit because the network or a device has failed, or because the process has run out of
/// something, is no fault of the actor's, and is free.
[[nodiscard]] inline bool spends_budget(const error& reason) noexcept {
  return reason.code() != errc::link_lost && !is_exhaustion(reason);
}

enum class strategy : std::uint8_t {
  one_for_one,
  one_for_all,
  rest_for_one,
  pool, ///< One for one, among children that start and stop in no order and have a budget each.
};

/// Whether a sibling restarts along with a child that failed.
[[nodiscard]] constexpr bool takes_along(strategy rule, bool sibling_is_later) noexcept {
  switch (rule) {
    case strategy::one_for_all: return true;
    case strategy::rest_for_one: return sibling_is_later;
    case strategy::one_for_one:
    case strategy::pool: return false;
  }
  return false;
}

struct supervisor_policy {
  strategy rule = strategy::one_for_one;
  std::size_t intensity = 0;
  duration period{};
};

/// Allows `intensity` restarts in any `period`, counting both of its ends.
class restart_budget {
public:
  explicit restart_budget(const supervisor_policy& policy) noexcept
      : intensity_{policy.intensity}, period_{policy.period} {}

  [[nodiscard]] bool try_spend(time_point now) {
    std::erase_if(recent_, [&](time_point then) { return after(then, period_) < now; });
    const bool allowed = recent_.size() < intensity_;
    if (allowed) {
      recent_.push_back(now);
    }
    return allowed;
  }

private:
  std::size_t intensity_;
  duration period_;
  std::vector<time_point> recent_;
};

} // namespace weft::detail
