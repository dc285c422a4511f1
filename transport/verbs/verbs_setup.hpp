#pragma once

#include "transport/link.hpp"
#include "transport/verbs/rail_choice.hpp"

namespace weft::detail {

/// The set-up of a verbs link, beginning with one port.
[[nodiscard]] std::unique_ptr<link_setup> make_verbs_setup(const rail_candidate& first,
                                                           const link_request& request,
                                                           domain_memory memory);

} // namespace weft::detail
