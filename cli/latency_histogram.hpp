#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include <weft/options.hpp>

namespace weft::cli {

/// Counts times in fixed memory: exactly below 512 ns, and to within 0.4% above.
class latency_histogram {
public:
  void record(duration time) noexcept {
    const auto value = static_cast<std::uint64_t>(time.count());
    const auto shift = static_cast<std::uint64_t>(std::bit_width(value >> (precision_bits + 1)));
    ++buckets_[(shift << precision_bits) + (value >> shift)];
    ++total_;
  }

  /// The time that `fraction` of the samples did not exceed.
  [[nodiscard]] duration quantile(double fraction) const noexcept {
    const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(total_)));
    std::uint64_t index = 0;
    for (auto seen = buckets_.front(); seen < rank; seen += buckets_[index]) {
      ++index;
    }
    const auto shift = std::max<std::uint64_t>(index >> precision_bits, 1) - 1;
    return duration{static_cast<duration::rep>((index - (shift << precision_bits)) << shift)};
  }

private:
  static constexpr std::uint64_t precision_bits = 8;

  std::vector<std::uint64_t> buckets_ = std::vector<std::uint64_t>(64U << precision_bits);
  std::uint64_t total_ = 0;
};

} // namespace weft::cli
