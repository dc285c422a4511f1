#pragma once

#include <algorithm>
#include <cstddef>

#include "base/time.hpp"
#include "transport/shm/segment.hpp"

namespace weft::detail {

/// Which of the two ways of taking a peer's heap is quicker for this side. The bounce buffer is, by
/// two or three times, if the two cores share a cache, and is several times slower if not. The
/// scheduler can change that at any moment, so it is measured as the bytes come.
class copy_costs {
public:
  void from_process(std::size_t bytes, duration taken) noexcept { blend(process_, bytes, taken); }

  void from_bounce_buffer(std::size_t bytes, duration taken) noexcept {
    bounced_bytes_ += bytes;
    if (bounced_bytes_ > segment::bounce_buffer_bytes) { // The first lap is mostly page faults.
      blend(bounce_buffer_, bytes, taken);
    }
  }

  [[nodiscard]] bool bounce_buffer_is_slower() const noexcept {
    return process_ > 0 && bounce_buffer_ > process_;
  }

private:
  static void blend(double& cost, std::size_t bytes, duration taken) noexcept {
    const auto sample = static_cast<double>(taken.count()) / static_cast<double>(bytes);
    // A copy during which this thread lost its core says little about the next.
    cost = cost > 0 ? (3 * cost + std::min(sample, 2 * cost)) / 4 : sample;
    cost = std::min(cost, 2 * sample);
  }

  double process_ = 0; ///< Nanoseconds a byte, or zero while that is not known.
  double bounce_buffer_ = 0;
  std::size_t bounced_bytes_ = 0;
};

} // namespace weft::detail
