#pragma once

#include <cstdint>

#include <weft/region.hpp>

namespace weft::detail {

/// A range of a region as a peer names it.
struct remote_range {
  [[nodiscard]] static remote_range of(const region_descriptor& region, std::uint64_t offset,
                                       std::uint64_t length) noexcept {
    return {region.incarnation, region.key, region.generation, region.address + offset, length};
  }

  /// Whether `key` is a region's alias. No region has generation 0.
  [[nodiscard]] bool is_by_alias() const noexcept { return generation == 0 && incarnation == 0; }

  std::uint64_t incarnation = 0;
  std::uint64_t key = 0;
  std::uint64_t generation = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
};

} // namespace weft::detail
