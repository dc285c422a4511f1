#pragma once

#include "actors/core/messages.hpp"

#include <memory>

namespace weft::detail {

class endpoint_state;

/// The endpoint actor drives one session over the links that NIC actors lend it. It owns the link,
/// the handshake and the session's life cycle: all that can be had again after a restart.
[[nodiscard]] behaviour_factory<endpoint_interface> endpoint_behaviour(
    std::shared_ptr<endpoint_state> endpoint);

} // namespace weft::detail
