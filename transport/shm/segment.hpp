#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "memreg/mapping.hpp"
#include "transport/protocol/frame_log.hpp"

namespace weft::detail {

/// The memory that one side of a shm link writes and the other only reads: a page of counters, a
/// ring for unnumbered frames, the session's log itself, and a bounce buffer for copies of large
/// messages.
struct segment {
  static constexpr std::size_t side_capacity = std::size_t{256} << 10U;
  static constexpr std::size_t side_offset = 4096;
  static constexpr std::size_t log_offset =
      side_offset + frame_log::memory_bytes(side_capacity) + 4088;
  static_assert(log_offset % 4096 == 0);

  /// More than a core's own cache. See bulk_sender::part_to_use.
  static constexpr std::size_t bounce_buffer_bytes = std::size_t{2} << 20U;

  [[nodiscard]] static constexpr std::size_t bytes(std::size_t log_capacity) noexcept {
    return log_offset + frame_log::memory_bytes(log_capacity) + 4088 + bounce_buffer_bytes;
  }

  /// How much of the other side's side ring has been read.
  [[nodiscard]] std::atomic_ref<std::uint64_t> side_consumed() const noexcept { return word(0); }

  /// Odd while this side wants to be woken, and different for each sleep.
  [[nodiscard]] std::atomic_ref<std::uint64_t> sleep_count() const noexcept { return word(128); }

  /// How much of the other side's two rings together this side had read when it last fell asleep.
  /// The first release leaves it zero.
  [[nodiscard]] std::atomic_ref<std::uint64_t> read_before_sleep() const noexcept {
    return word(136);
  }

  /// Random, and zero once this side has halted and may have given lent bytes back to its host.
  [[nodiscard]] std::atomic_ref<std::uint64_t> token() const noexcept { return word(256); }

  // Offsets 264 to 287 stay zero, which tells release 0.1 that neither side reads the other's heap.

  [[nodiscard]] mapping side() const noexcept { return {memory, memory.get() + side_offset}; }
  [[nodiscard]] mapping log() const noexcept { return {memory, memory.get() + log_offset}; }
  [[nodiscard]] mutable_bytes bounce_buffer() const noexcept {
    return {memory.get() + bytes(log_capacity) - bounce_buffer_bytes, bounce_buffer_bytes};
  }

  [[nodiscard]] std::atomic_ref<std::uint64_t> word(std::size_t offset) const noexcept {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(memory.get() + offset)};
  }

  mapping memory;
  std::size_t log_capacity = 0;
};

} // namespace weft::detail
