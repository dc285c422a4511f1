#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <weft/transport.hpp>

namespace weft {

namespace detail {
class nic_allocation;
} // namespace detail

struct nic_options {
  /// By default, the first of the runtime's transports that this machine has.
  transport kind = transport::none;
  /// For verbs and ud: the name of one of transport_report::ports. By default the first.
  std::string device{};
  std::size_t shard = 0;
  /// A new NIC whatever the limit, which no other allocation gets.
  bool dedicated = false;
};

struct nic_info {
  std::uint64_t id = 0; ///< Equal for allocations that share a NIC; 0 for an empty handle.
  transport kind = transport::none;
  std::size_t shard = 0;
  std::size_t allocations = 0; ///< That share it now.
};

/// One allocation of a NIC: an actor, and what the links that it lends have in common. Endpoints
/// make their own, unless connect_options::nic gives them one.
///
/// Copies name the same allocation, and the last to be destroyed releases it. Any thread.
class nic {
public:
  nic() noexcept = default;

  [[nodiscard]] nic_info info() const;

  explicit operator bool() const noexcept { return allocation_ != nullptr; }

private:
  friend class detail::nic_allocation;

  std::shared_ptr<detail::nic_allocation> allocation_;
};

} // namespace weft
