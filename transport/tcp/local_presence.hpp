#pragma once

#include <cstdint>
#include <memory>

#include "transport/network.hpp"

namespace weft::detail {

/// A presence by way of an abstract Unix socket that is named after the incarnation. The kernel
/// frees the name when the process ends, however it ends, and no proxy stands in between. Runtimes
/// find each other within one network namespace. Null if the socket cannot be had.
[[nodiscard]] std::unique_ptr<presence> make_local_presence(std::uint64_t incarnation);

} // namespace weft::detail
