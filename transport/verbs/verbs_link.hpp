#pragma once

#include "transport/link.hpp"
#include "transport/verbs/fragment.hpp"

namespace weft::detail {

/// A link over connected queue pairs, of which the first has the log. `connection` carries nothing
/// more: a queue pair cannot tell that its peer has died, and the connection's end does.
[[nodiscard]] std::unique_ptr<link> make_verbs_link(rail_list rails,
                                                    std::unique_ptr<stream> connection,
                                                    const domain_memory& memory,
                                                    const link_context& context);

} // namespace weft::detail
