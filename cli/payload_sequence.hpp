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
#include "page_shuffle.hpp"

namespace weft::cli {

/// The payloads of a benchmark, the same at both ends. When they are checked, each is a window one
/// step further along a block of noise. So a stale, missing or repeated message shows, and yet
/// nothing is written while the clock runs or while weft holds the bytes.
class payload_sequence {
public:
  payload_sequence(const bench::plan& plan, const domain& service)
      : shuffle_{plan.ranges, plan.size},
        page_bytes_{plan.size},
        size_{plan.operation_bytes()},
        step_{plan.verify ? step_bytes : 0},
        touches_{plan.touch} {
    if (plan.from_region || plan.lend) {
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

  /// current() as a slice. Needs allocated().
  [[nodiscard]] region_slice current_slice() const {
    return value_or_throw(region_->slice(offset_, size_));
  }

  /// Empty if the payloads are in the heap.
  [[nodiscard]] const std::optional<region>& allocated() const noexcept { return region_; }

  /// Has no pages unless the plan has ranges.
  [[nodiscard]] const page_shuffle& shuffle() const noexcept { return shuffle_; }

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
    if (touches_) {
      touch(bytes);
    }
    if (bytes.size() != size_ || step_ == 0 || size_ == 0) {
      return bytes.size() == size_;
    }
    if (shuffle_.pages().empty()) {
      return std::memcmp(bytes.data(), due.data(), size_) == 0;
    }
    return std::ranges::all_of(shuffle_.pages(), [&](const page_shuffle::page& each) {
      return std::memcmp(&bytes[each.target_offset], &due[each.source_offset], page_bytes_) == 0;
    });
  }

  static void touch(std::span<const std::byte> bytes) noexcept {
    constexpr std::size_t line_bytes = 64;
    const volatile std::byte* const start = bytes.data();
    for (std::size_t offset = 0; offset < bytes.size(); offset += line_bytes) {
      [[maybe_unused]] const auto read = start[offset];
    }
  }

  static constexpr std::size_t step_bytes = 8;
  /// A prime number of steps, so that it never keeps time with a ring or a pool.
  static constexpr std::size_t period_bytes = 4093 * step_bytes;

  std::vector<std::byte> heap_;
  std::optional<region> region_;
  std::span<std::byte> noise_; ///< In one of those two.
  page_shuffle shuffle_;
  std::size_t page_bytes_;
  std::size_t size_;
  std::size_t step_;
  bool touches_;
  std::size_t offset_ = 0;
};

} // namespace weft::cli
