#pragma once

#include <string_view>

#include <weft/options.hpp>
#include <weft/transport.hpp>

namespace weft::detail {

inline constexpr std::string_view no_device_remedy =
    "load the card's driver, install ibverbs-providers and give this user /dev/infiniband; "
    "without a card, `rdma link add rxe0 type rxe netdev NAME` makes a Soft-RoCE device";

/// Describes each RDMA port of this machine for people: whether `verbs` and `ud` can use it, and
/// why.
[[nodiscard]] transport_report probe_rdma(const runtime_options& options);

} // namespace weft::detail
