#pragma once

#include <atomic>
#include <cstdint>

namespace weft::cli {

/// A count that callbacks add to and the main thread watches. Callbacks run one at a time, so
/// adding needs no locked instruction.
class progress_count {
public:
  /// Publishes what the callback has written so far to whoever reads the new value.
  void add() noexcept {
    value_.store(value_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  [[nodiscard]] std::uint64_t value() const noexcept {
    return value_.load(std::memory_order_acquire);
  }

private:
  std::atomic<std::uint64_t> value_{0};
};

} // namespace weft::cli
