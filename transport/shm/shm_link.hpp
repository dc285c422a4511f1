#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "transport/link.hpp"
#include "transport/shm/segment.hpp"

namespace weft::detail {

/// `doorbell` is a connected socket: a byte on it wakes the peer, and its end tells of its death.
[[nodiscard]] std::unique_ptr<link> make_shm_link(segment ours, segment theirs, descriptor doorbell,
                                                  std::shared_ptr<region_table> regions,
                                                  const link_context& context);

} // namespace weft::detail
