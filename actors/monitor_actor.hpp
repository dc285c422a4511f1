#pragma once

#include "actors/core/messages.hpp"

#include <memory>

namespace weft::detail {

class device_monitor;
class registration_cache;

// Actors that watch one descriptor and act on what it tells. They run on shard 0.

/// Reads a domain's RDMA events, and has the domain route them to its NIC actors.
[[nodiscard]] behaviour_factory<monitor_interface> device_monitor_behaviour(
    const std::shared_ptr<device_monitor>& monitor);

/// Unpins the cached registrations whose memory has been unmapped.
[[nodiscard]] behaviour_factory<monitor_interface> cache_monitor_behaviour(
    std::shared_ptr<registration_cache> cache);

} // namespace weft::detail
