#pragma once

#include "sim/world.hpp"
#include "transport/datagram_link.hpp"

namespace weft::sim {

/// Datagrams over the fabric, whose faults they share. While the world spoils them, one in ten is
/// lost, one in ten repeated and one in ten overtaken.
[[nodiscard]] std::unique_ptr<detail::datagram_channel> make_channel(world& home, node_index node,
                                                                     detail::role side,
                                                                     detail::reactor& events);

} // namespace weft::sim
