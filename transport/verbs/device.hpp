#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>
#include <vector>

#include <weft/address.hpp>

#include "memreg/pinner.hpp"
#include "transport/verbs/rdma_address.hpp"

namespace weft::detail {

/// Owns a verbs object that `Destroy` frees.
template <auto Destroy>
struct verbs_deleter {
  void operator()(auto* object) const noexcept { Destroy(object); }
};

using registration = std::unique_ptr<ibv_mr, verbs_deleter<ibv_dereg_mr>>;

// Not a verbs_deleter, since the function is static and would make the type differ in each file.
struct window_deleter {
  void operator()(ibv_mw* window) const noexcept { ::ibv_dealloc_mw(window); }
};

using memory_window = std::unique_ptr<ibv_mw, window_deleter>;

/// How one port reaches a peer. GID indices move as addresses come and go, so it is looked up for
/// each link and never kept.
struct route {
  std::uint8_t port = 0;
  std::uint8_t gid_index = 0;
  gid global_id{};
  ibv_port_attr attributes{};
};

/// An open RDMA device with the protection domain of one of weft's domains. Any thread.
class device final : public pinner, public std::enable_shared_from_this<device> {
public:
  /// Every device that opens. If none does, the error says why.
  [[nodiscard]] static result<std::vector<std::shared_ptr<device>>> open_all();

  [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
  [[nodiscard]] ibv_pd* protection_domain() const noexcept { return protection_domain_.get(); }
  [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }

  /// As `rxe0:1`.
  [[nodiscard]] std::string port_name(std::uint8_t port) const;

  /// The way out of `port` for traffic whose source address is `local`.
  [[nodiscard]] result<route> find_route(std::uint8_t port, const address& local) const;

  /// `access` is a set of ibv_access_flags. At the memlock limit, it evicts from the caches.
  [[nodiscard]] result<registration> register_memory(const_bytes range, unsigned access) const;

  result<std::unique_ptr<pin>> pin_memory(address_range range, bool writable) override;

  /// For a pin that a device made.
  [[nodiscard]] static ibv_mr& region_of(const pin& pinned) noexcept;

  /// Whether it has type 2 memory windows, and can invalidate a peer's with a send.
  [[nodiscard]] bool has_windows() const noexcept;

  /// Null if there is none to be had.
  [[nodiscard]] memory_window allocate_window() const noexcept;

private:
  [[nodiscard]] result<registration> try_register(address_range range, unsigned access) const;
  [[nodiscard]] static result<std::shared_ptr<device>> open(ibv_device* listed);

  std::unique_ptr<ibv_context, verbs_deleter<ibv_close_device>> context_;
  std::unique_ptr<ibv_pd, verbs_deleter<ibv_dealloc_pd>> protection_domain_;
  ibv_device_attr limits_{};
};

} // namespace weft::detail
