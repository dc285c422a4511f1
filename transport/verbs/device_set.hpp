#pragma once

#include <weft/options.hpp>

#include "transport/environment.hpp"

namespace weft::detail {

/// The ports for `verbs` and `ud` that `options` allow, under protection domains that no other
/// call's ports share, and the monitor of their devices and of those still to come.
[[nodiscard]] port_survey open_rdma_ports(const runtime_options& options);

} // namespace weft::detail
