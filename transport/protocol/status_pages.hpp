#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <weft/status.hpp>

#include "transport/protocol/handshake.hpp"

namespace weft::detail {

// A node's status on the wire: the bytes that the pages of an inquiry join into.

[[nodiscard]] std::string pack_status(std::vector<actor_report> actors,
                                      std::vector<endpoint_info> peers);

[[nodiscard]] result<node_status> unpack_status(const handshake::hello& peer,
                                                std::string_view packed);

} // namespace weft::detail
