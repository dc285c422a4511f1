// The rules of fi_getinfo(3) for all but addresses.
#pragma once

#include <cstdint>

#include <rdma/fabric.h>

namespace weft::libfabric {

/// Whether the provider has all that `hints` asks for. Any of its attribute structs may be null.
[[nodiscard]] bool can_satisfy(std::uint32_t version, const fi_info& hints) noexcept;

/// Fills in the capabilities and attributes of a zeroed `info`. `hints` can be satisfied.
void describe_offer(std::uint32_t version, const fi_info& hints, fi_info& info) noexcept;

/// The capabilities that follow from those: a kind of operation without a direction has all.
[[nodiscard]] std::uint64_t implied_caps(std::uint64_t asked) noexcept;

} // namespace weft::libfabric
