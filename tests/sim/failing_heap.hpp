#pragma once

#include <cstddef>

namespace weft::sim {

/// The simulator's `operator new`, which fails when told to. It counts and fails only allocations
/// that weft makes in its sessions and operations, and none of a host's or the world's.
///
/// The first allocation of the recovery then fails too, as it would if memory were really short.
class failing_heap {
public:
  /// Lets `count` allocations pass, and fails the next.
  static void fail_after(std::size_t count) noexcept;
  static void heal() noexcept;

  /// How many have failed so far, in all runs.
  [[nodiscard]] static std::size_t failures() noexcept;
};

} // namespace weft::sim
