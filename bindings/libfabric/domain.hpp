#pragma once

#include <cstdint>
#include <string>

#include <rdma/fi_domain.h>

#include "fabric.hpp"
#include "memory_regions.hpp"
#include "settings.hpp"

namespace weft::libfabric {

/// fi_domain(3): one address of one network interface, with the settings that were in force when it
/// was opened.
class domain final : public object {
public:
  [[nodiscard]] static int open(fid_fabric* parent, fi_info* info, fid_domain** opened,
                                void* context);

  domain(fabric& parent, settings configured, interface_address place, int mr_mode, void* context);

  int bind(object& other, std::uint64_t flags) override;

  [[nodiscard]] std::uint32_t api_version() const noexcept { return fabric_->api_version(); }
  [[nodiscard]] const settings& configured() const noexcept { return settings_; }
  [[nodiscard]] const std::string& name() const noexcept { return place_.name; }

  /// With port 0. All of the domain's addresses have its format.
  [[nodiscard]] const socket_address& address() const noexcept { return place_.address; }
  [[nodiscard]] memory_regions& regions() noexcept { return regions_; }

private:
  int register_memory(const void* buffer, std::size_t size, std::uint64_t access,
                      std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** opened,
                      void* context);
  int register_iovs(const iovec* iovs, std::size_t count, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** opened,
                    void* context);
  int register_with_attr(const fi_mr_attr* attr, std::uint64_t flags, fid_mr** opened);

  facade<fid_domain> facade_;
  use<fabric> fabric_;
  use<object> events_;
  settings settings_;
  interface_address place_;
  bool picks_keys_;
  memory_regions regions_;
};

} // namespace weft::libfabric
