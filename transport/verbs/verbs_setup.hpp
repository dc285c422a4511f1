#pragma once

#include "transport/link.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace weft::detail {

/// The set-up of a verbs link, beginning with one rail.
[[nodiscard]] std::unique_ptr<link_setup> make_verbs_setup(std::unique_ptr<queue_pair> pair,
                                                           const link_request& request,
                                                           domain_memory memory);

} // namespace weft::detail
