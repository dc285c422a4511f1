// The members that libfabric has added to its structs since 1.17. Each exists only in a program or
// a library of the version that it names.
#pragma once

#include <cstddef>
#include <cstdint>

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>

namespace weft::libfabric {

/// The library allocates these, so its version counts.
struct domain_attr_tail {
  static constexpr std::uint32_t auth_keys_since = FI_VERSION(1, 20);
  static constexpr std::uint32_t groups_since = FI_VERSION(2, 0);
  static constexpr std::uint32_t counter_limits_since = FI_VERSION(2, 5);

  [[nodiscard]] static domain_attr_tail& of(fi_domain_attr& attr) noexcept {
    constexpr auto offset = offsetof(fi_domain_attr, tclass) + sizeof(std::size_t);
    return *reinterpret_cast<domain_attr_tail*>(reinterpret_cast<std::byte*>(&attr) + offset);
  }

  std::size_t max_ep_auth_key;
  std::uint32_t max_group_id;
  std::uint64_t max_cntr_value;
  std::uint64_t max_err_cntr_value;
};

/// The program allocates these, so the version that it asked for counts.
struct cq_err_entry_tail {
  static constexpr std::uint32_t since = FI_VERSION(1, 20);

  [[nodiscard]] static cq_err_entry_tail& of(fi_cq_err_entry& entry) noexcept {
    return *reinterpret_cast<cq_err_entry_tail*>(&entry.err_data_size + 1);
  }

  fi_addr_t src_addr;
};

} // namespace weft::libfabric
