#pragma once

#include <cstdint>

namespace weft::detail {

/// A side's part in one handshake.
enum class role : std::uint8_t { dialler, acceptor };

} // namespace weft::detail
