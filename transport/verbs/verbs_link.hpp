#pragma once

#include <memory>

#include "transport/link.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace weft::detail {

/// A link over a connected queue pair. `connection` carries nothing more: a queue pair cannot tell
/// that its peer has died, and the connection's end does.
[[nodiscard]] std::unique_ptr<link> make_verbs_link(std::unique_ptr<queue_pair> pair,
                                                    std::unique_ptr<stream> connection,
                                                    const domain_memory& memory,
                                                    const link_context& context);

} // namespace weft::detail
