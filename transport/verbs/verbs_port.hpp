#pragma once

#include <memory>
#include <vector>

#include "transport/link.hpp"

namespace weft::detail {

[[nodiscard]] transport_report probe_verbs();

/// Every port of every RDMA device, under protection domains that no other call's ports share.
[[nodiscard]] result<std::vector<std::shared_ptr<port>>> open_verbs_ports();

} // namespace weft::detail
