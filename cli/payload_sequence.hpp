#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include <weft/domain.hpp>

#include "bench_protocol.hpp"
#include "failure.hpp"

namespace weft::cli {

/// The payloads of a benchmark, the same at both ends. When they are checked, each is a window one
/// step further along a block of noise. So a stale, missing or repeated message shows, and yet
/// nothing is written while the clock runs or while weft holds the bytes.
class payload_sequence {
public:
  payload_sequence(const bench::plan& plan, const domain& service)
      : size_{plan.size}, step_{plan.verify ? step_bytes : 0} {
    if (plan.from_region) {
      region_ = value_or_throw(
          service.allocate_region(size_ + period_bytes, {.access = rights::remote_read}));
      noise_ = region_->bytes();
    } else {
      heap_.resize(size_ + period_bytes);
      noise_ = heap_;
    }
    // The standard fixes this engine's output, so both ends agree.
    std::generate_n(noise_.data(), period_bytes, [engine = std::minstd_rand{}]() mutable {
      return static_cast<std::byte>(engine() >> 8U);
    });
    // Repeating it is quick enough for a server's shard, even for the largest size.
    for (auto start = period_bytes; start < noise_.size(); start += period_bytes) {
      std::copy_n(noise_.data(), std::min(period_bytes, noise_.size() - start), &noise_[start]);
    }
  }
  payload_sequence(const payload_sequence&) = delete;
  payload_sequence& operator=(const payload_sequence&) = delete;
  ~payload_sequence() = default;

  [[nodiscard]] std::span<const std::byte> current() const noexcept {
    return {noise_.data() + offset_, size_};
  }

  /// The payload that current() gives after `index` advances.
  [[nodiscard]] std::span<const std::byte> at(std::uint64_t index) const noexcept {
    return {noise_.data() + offset_of(index), size_};
  }

  /// All payloads lie in this. It is writable only so that it can be registered.
  [[nodiscard]] std::span<std::byte> block() noexcept { return noise_; }

  [[nodiscard]] std::size_t offset_of(std::uint64_t index) const noexcept {
    return index * step_ % period_bytes;
  }

  /// Unless payloads are checked, these compare only the length.
  [[nodiscard]] bool matches(std::span<const std::byte> bytes) const noexcept {
    return same(current(), bytes);
  }
  [[nodiscard]] bool matches(std::uint64_t index, std::span<const std::byte> bytes) const noexcept {
    return same(at(index), bytes);
  }

  void advance() noexcept {
    offset_ += step_;
    if (offset_ == period_bytes) {
      offset_ = 0;
    }
  }

private:
  [[nodiscard]] bool same(std::span<const std::byte> due,
                          std::span<const std::byte> bytes) const noexcept {
    return bytes.size() == size_ &&
           (step_ == 0 || size_ == 0 || std::memcmp(bytes.data(), due.data(), size_) == 0);
  }

  static constexpr std::size_t step_bytes = 8;
  /// A prime number of steps, so that it never keeps time with a ring or a pool.
  static constexpr std::size_t period_bytes = 4093 * step_bytes;

  std::vector<std::byte> heap_;
  std::optional<region> region_;
  std::span<std::byte> noise_; ///< In one of those two.
  std::size_t size_;
  std::size_t step_;
  std::size_t offset_ = 0;
};

} // namespace weft::cli
