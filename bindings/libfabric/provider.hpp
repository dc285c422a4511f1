// The provider's entry points.
#pragma once

#include <cstdint>

#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>

namespace weft::libfabric {

[[nodiscard]] fi_provider& provider() noexcept;

/// fi_getinfo(3). In info.cpp.
[[nodiscard]] int get_info(std::uint32_t version, const char* node, const char* service,
                           std::uint64_t flags, const fi_info* hints, fi_info** found);

/// fi_fabric(3). In fabric.cpp.
[[nodiscard]] int open_fabric(fi_fabric_attr* attr, fid_fabric** opened, void* context);

} // namespace weft::libfabric
