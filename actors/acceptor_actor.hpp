#pragma once

#include "actors/core/messages.hpp"

namespace weft::detail {

struct node_context;
class supervision_tree;

/// The acceptor actor greets incoming connections, finds each one's endpoint in the connection
/// table, and hands it to that endpoint's shard. It runs on shard 0.
[[nodiscard]] behaviour_factory<acceptor_interface> acceptor_behaviour(
    node_context& node, const supervision_tree& tree);

} // namespace weft::detail
