#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <weft/buffer.hpp>

namespace weft::detail {

/// The same bytes, copied unless `source` keeps them already.
[[nodiscard]] inline buffer<const std::byte> owned(buffer<const std::byte> source) {
  if (!source.owner) {
    const auto copy =
        std::make_shared<std::vector<std::byte>>(source.bytes.begin(), source.bytes.end());
    source.bytes = *copy;
    source.owner = copy;
  }
  return source;
}

} // namespace weft::detail
