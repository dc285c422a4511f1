#pragma once

#include <memory>

#include "actors/queues/queue_actor.hpp"
#include "transport/environment.hpp"

namespace weft::detail {

class domain_state;

/// Starts the actor that reads a domain's device events and hands them to it, to be routed to its
/// NIC actors. Only while the runtime's gate is open.
[[nodiscard]] std::shared_ptr<served_queue> start_device_events(
    node_context& node, std::unique_ptr<port_monitor> monitor, std::weak_ptr<domain_state> home);

} // namespace weft::detail
