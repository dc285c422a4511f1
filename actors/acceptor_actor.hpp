#pragma once

#include "actors/messages.hpp"

namespace weft::detail {

struct node_context;

/// The acceptor actor greets incoming connections, finds each one's endpoint in the connection
/// table, and hands it to that endpoint's shard. It runs on shard 0.
[[nodiscard]] behaviour_factory<acceptor_interface> acceptor_behaviour(node_context& node);

} // namespace weft::detail
