// Calls that can keep a thread for up to a second, such as a driver's, and so may not run on a
// shard.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <weft/error.hpp>

#include "base/time.hpp"

namespace weft::detail {

/// Runs `work` on one of a few threads that last only while there is such work, or right here if no
/// thread can be started. `work` must not throw. Each `device` has threads of its own, so that one
/// whose calls all hang holds up no other.
void run_off_shard(const void* device, std::function<void()> work);

/// One such call, whose owner looks now and then whether it has ended. Destroying this before the
/// call has begun cancels it.
class slow_call {
public:
  /// `work` is destroyed before outcome() gives anything.
  slow_call(const void* device, std::function<result<>()> work);

  /// Empty until the call has ended.
  [[nodiscard]] std::optional<result<>> outcome() const;

  /// When to look again. It backs off, so that looking adds at most as long as the call has taken.
  [[nodiscard]] time_point next_look(time_point now) noexcept;

private:
  struct state;

  std::shared_ptr<state> state_;
  std::optional<time_point> first_look_;
};

} // namespace weft::detail
