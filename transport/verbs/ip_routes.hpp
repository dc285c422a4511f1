// Asks the kernel how it would route a RoCE packet. Neither function sends anything.
#pragma once

#include <optional>

#include "transport/verbs/port_state.hpp"

namespace weft::detail {

/// The source address of the route to `peer` for a socket that is not bound.
[[nodiscard]] std::optional<gid> default_source_for(gid peer);

/// The length of the prefix of the route to `peer` from that address and through its interface,
/// which is how the kernel routes a queue pair. Rules by source and VRFs apply. Empty for none.
[[nodiscard]] std::optional<int> route_prefix(const port_gid& source, const gid& peer);

} // namespace weft::detail
