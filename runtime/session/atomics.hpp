#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include <weft/buffer.hpp>

namespace weft::detail {

/// On the wire, after the public ones.
inline constexpr auto compare_swap_op = atomic_op{0x80};

[[nodiscard]] constexpr bool is_known(atomic_op op) noexcept {
  return op <= atomic_op::swap || op == compare_swap_op;
}

/// Applies a known operation with the processor's own atomics, so that it is also atomic against
/// other shards and the host. Gives the value that it found.
template <atomic_word T>
[[nodiscard]] T apply_atomic(atomic_op op, std::byte* place, T operand, T expected) noexcept {
  const auto word = std::atomic_ref{*reinterpret_cast<T*>(place)};
  switch (op) {
    case atomic_op::add: return word.fetch_add(operand);
    case atomic_op::bit_and: return word.fetch_and(operand);
    case atomic_op::bit_or: return word.fetch_or(operand);
    case atomic_op::bit_xor: return word.fetch_xor(operand);
    case atomic_op::swap: return word.exchange(operand);
    case atomic_op::min:
    case atomic_op::max: {
      auto found = word.load();
      while (!word.compare_exchange_weak(
          found, op == atomic_op::min ? std::min(found, operand) : std::max(found, operand))) {
      }
      return found;
    }
  }
  word.compare_exchange_strong(expected, operand);
  return expected;
}

} // namespace weft::detail
