#pragma once

#include <cstddef>
#include <memory>

#include <weft/error.hpp>

#include "base/descriptor.hpp"

namespace weft::detail {

/// Page-aligned memory that is unmapped with its last owner, and that a forked child does not get.
using mapping = std::shared_ptr<std::byte>;

/// Zeroed private memory. A page costs nothing until it is touched. Throws std::bad_alloc.
[[nodiscard]] mapping map_private(std::size_t size);

struct sealed_memory {
  mapping memory;  ///< The only writable view that there will ever be.
  descriptor file; ///< For the peer, who can neither write nor resize it.
};

[[nodiscard]] result<sealed_memory> create_sealed(std::size_t size);

/// Maps a peer's sealed memory to read. It is refused unless it is `size` long and cannot shrink,
/// since reading past a shrunken end would raise SIGBUS.
[[nodiscard]] result<mapping> map_sealed(const descriptor& file, std::size_t size);

} // namespace weft::detail
