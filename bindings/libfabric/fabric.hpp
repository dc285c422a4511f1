#pragma once

#include <cstdint>

#include <rdma/fabric.h>

#include "object.hpp"

namespace weft::libfabric {

/// The root of a program's objects. There is one fabric, since any two interfaces may be routed to
/// each other.
class fabric final : public object {
public:
  explicit fabric(void* context) noexcept;

  [[nodiscard]] fid_fabric* handle() noexcept { return &facade_.seen; }

  /// What the program passed to fi_getinfo. libfabric sets it once the fabric is open.
  [[nodiscard]] std::uint32_t api_version() const noexcept { return facade_.seen.api_version; }

private:
  facade<fid_fabric> facade_;
};

} // namespace weft::libfabric
