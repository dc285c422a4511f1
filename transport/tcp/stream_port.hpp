#pragma once

#include <memory>

#include "transport/link.hpp"

namespace weft::detail {

/// The port whose link is the handshake's own connection. It goes by `kind`.
[[nodiscard]] std::shared_ptr<port> make_stream_port(transport kind);

/// A link over `connection`. Links on one shard may share `input`, of stream_input_bytes.
[[nodiscard]] std::unique_ptr<link> make_stream_link(std::unique_ptr<stream> connection,
                                                     mapping input, const link_context& context);

inline constexpr std::size_t stream_input_bytes = std::size_t{256} << 10U;

} // namespace weft::detail
