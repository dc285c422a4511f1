#pragma once

#include <string>
#include <string_view>

#include <weft/status.hpp>

#include "transport/protocol/handshake.hpp"

// A node's status as it travels in handshake::page messages.

namespace weft::detail {

/// All but the node's name and domain, which its hello has.
[[nodiscard]] std::string pack_status(node_status status);

/// The words in its errors come out escaped.
[[nodiscard]] result<node_status> unpack_status(const handshake::hello& peer,
                                                std::string_view packed);

} // namespace weft::detail
