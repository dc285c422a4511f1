#pragma once

#include <memory>

#include "transport/network.hpp"

namespace weft::detail {

/// The kernel's TCP and the C library's resolver.
[[nodiscard]] std::unique_ptr<network> make_socket_network();

} // namespace weft::detail
