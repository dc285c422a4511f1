#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "transport/link.hpp"
#include "transport/shm/bulk_receiver.hpp"

namespace weft::detail {

/// What a link needs to send and follow references.
struct shm_sharing {
  std::shared_ptr<region_table> regions;
  process_reads reads;
};

/// `doorbell` is a connected socket: a byte on it wakes the peer, and its end tells of its death.
[[nodiscard]] std::unique_ptr<link> make_shm_link(segment ours, segment theirs, descriptor doorbell,
                                                  shm_sharing sharing, const link_context& context);

} // namespace weft::detail
