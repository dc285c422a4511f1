#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include <weft/address.hpp>

#include "base/fork.hpp"
#include "memreg/pinner.hpp"
#include "transport/verbs/verbs_calls.hpp"

namespace weft::detail {

/// The machine's RDMA devices at one moment.
class device_list {
public:
  device_list() noexcept { list_.reset(::ibv_get_device_list(&count_)); }

  [[nodiscard]] std::span<ibv_device* const> devices() const noexcept {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, verbs_deleter<ibv_free_device_list>> list_;
};

class device;

/// With as much inline data as the device allows, up to what weft has use for, which `wanted` then
/// has. Null, with errno set, if it fails.
[[nodiscard]] ibv_qp* create_queue_pair(const device& owner, ibv_qp_init_attr& wanted) noexcept;

/// An open RDMA device with the protection domain of one of weft's domains. Any thread.
class device final : public pinner, public std::enable_shared_from_this<device> {
public:
  [[nodiscard]] static result<std::shared_ptr<device>> open(ibv_device* listed);

  [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
  [[nodiscard]] ibv_pd* protection_domain() const noexcept { return protection_domain_.get(); }
  [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }

  /// As `rxe0:1`.
  [[nodiscard]] std::string port_name(std::uint8_t port) const;

  void mark_gone() noexcept { gone_ = true; }
  [[nodiscard]] bool is_gone() const noexcept override { return gone_; }

  /// `access` is a set of ibv_access_flags. At the memlock limit, it evicts from the caches.
  [[nodiscard]] result<registration> register_memory(const_bytes range, unsigned access) const;

  result<std::unique_ptr<pin>> pin_memory(address_range range, bool writable) override;

  /// For a pin that a device made.
  [[nodiscard]] static ibv_mr& region_of(const pin& pinned) noexcept;

  /// Whether it has type 2 memory windows.
  [[nodiscard]] bool has_windows() const noexcept;

  /// Null if there is none to be had.
  [[nodiscard]] memory_window allocate_window() const noexcept;

private:
  [[nodiscard]] result<registration> try_register(address_range range, unsigned access) const;

  std::unique_ptr<ibv_context, verbs_deleter<ibv_close_device>> context_;
  std::array<closed_in_children, 2> files_; ///< The context's.
  std::unique_ptr<ibv_pd, verbs_deleter<ibv_dealloc_pd>> protection_domain_;
  ibv_device_attr limits_{};
  std::atomic<bool> gone_{false};
};

} // namespace weft::detail
