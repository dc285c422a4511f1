#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include <weft/runtime.hpp>

namespace weft::detail::foreign {

/// Lets one thread wait for a callback as weft's own blocking calls do: with `host_first`, the
/// thread turns shard 0 for as long as that would spin. It is a counter that nothing counts on.
class sleeper {
public:
  [[nodiscard]] static result<sleeper> open(const runtime& node) {
    return node.open_counter().map(
        [](completion_counter opened) { return sleeper{std::move(opened)}; });
  }

  /// Succeeds if it was woken. Otherwise it says `timed_out`, `closed` or `would_deadlock`.
  [[nodiscard]] result<> sleep(duration timeout) const {
    auto slept = counter_.wait(1, timeout);
    return slept || slept.error().code() == errc::cancelled ? result<>{} : std::move(slept);
  }

  /// Ends the sleep under way, or else the next. Any thread.
  void wake() const { counter_.wake(); }

  /// Copies are the same sleeper.
  friend bool operator==(const sleeper& left, const sleeper& right) noexcept {
    return left.number_ == right.number_;
  }

private:
  explicit sleeper(completion_counter counter) noexcept : counter_{std::move(counter)} {}

  static inline std::atomic<std::uint64_t> opened_{0};

  completion_counter counter_;
  std::uint64_t number_ = opened_++;
};

} // namespace weft::detail::foreign
