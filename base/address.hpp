#pragma once

#include <weft/address.hpp>

namespace weft::detail {

/// Whether the host is a numeric address of the loopback interface.
[[nodiscard]] bool is_loopback(const address& where);

} // namespace weft::detail
