#pragma once

#include <cstring>
#include <span>

#include <weft/region.hpp>

#include "boundary.hpp"

namespace weft::detail::c {

static_assert(sizeof(weft_descriptor) == region_descriptor::packed_bytes);

[[nodiscard]] inline region_descriptor unpacked(const weft_descriptor* given) {
  return region_descriptor::unpack(std::as_bytes(std::span{required(given, "descriptor").packed}))
      .value();
}

inline void pack_into(weft_descriptor* target, const region_descriptor& named) {
  std::memcpy(&required(target, "descriptor"), named.pack().data(), sizeof *target);
}

} // namespace weft::detail::c
