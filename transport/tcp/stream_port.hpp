#pragma once

#include <memory>

#include "transport/link.hpp"

namespace weft::detail {

/// The port whose link is the handshake's own connection. It goes by `kind`.
[[nodiscard]] std::shared_ptr<port> make_stream_port(transport kind);

/// What the links of one NIC share, so that an idle one holds no buffer.
struct stream_input {
  static constexpr std::size_t bytes = std::size_t{256} << 10U;

  mapping buffer = map_private(bytes);
  const link* polled = nullptr;
};

[[nodiscard]] std::unique_ptr<link> make_stream_link(std::unique_ptr<stream> connection,
                                                     std::shared_ptr<stream_input> input,
                                                     const link_context& context);

} // namespace weft::detail
