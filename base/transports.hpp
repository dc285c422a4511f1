#pragma once

#include <array>

#include <weft/transport.hpp>

namespace weft::detail {

inline constexpr auto all_transports =
    std::array{transport::shm, transport::verbs, transport::ud, transport::tcp};

[[nodiscard]] result<transport> parse_transport(std::string_view name);

} // namespace weft::detail
