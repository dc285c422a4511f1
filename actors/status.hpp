#pragma once

#include <string>
#include <string_view>

#include <weft/status.hpp>

#include "transport/protocol/handshake.hpp"

namespace weft::detail {

class domain_state;

/// Any thread.
[[nodiscard]] std::string packed_status(domain_state& listening);

[[nodiscard]] result<node_status> unpack_status(const handshake::hello& peer,
                                                std::string_view packed);

} // namespace weft::detail
