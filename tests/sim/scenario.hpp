#pragma once

#include <cstdint>
#include <string>

#include "sim/world.hpp"

namespace caf {
class actor_system;
} // namespace caf

namespace weft::sim {

struct run_report {
  std::string fault; ///< The first broken promise, or empty.
  std::size_t
      trace; ///< Equal for two runs only if the hosts saw the same things at the same times.
  tally happened;
};

/// Runs three nodes through a storm of faults, heals everything, requires progress, and closes.
[[nodiscard]] run_report run_seed(std::uint64_t seed, caf::actor_system& system);

} // namespace weft::sim
