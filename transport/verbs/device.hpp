#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>
#include <vector>

#include <weft/address.hpp>

#include "base/bytes.hpp"
#include "transport/verbs/rdma_address.hpp"

namespace weft::detail {

/// Owns a verbs object that `Destroy` frees.
template <auto Destroy>
struct verbs_deleter {
  void operator()(auto* object) const noexcept { Destroy(object); }
};

using registration = std::unique_ptr<ibv_mr, verbs_deleter<ibv_dereg_mr>>;

/// How one port reaches a peer. GID indices move as addresses come and go, so it is looked up for
/// each link and never kept.
struct route {
  std::uint8_t port = 0;
  std::uint8_t gid_index = 0;
  gid global_id{};
  ibv_port_attr attributes{};
};

/// An open RDMA device with the protection domain of one of weft's domains. Any thread.
class device {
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

  /// `access` is a set of ibv_access_flags.
  [[nodiscard]] result<registration> register_memory(const_bytes range, unsigned access) const;

private:
  [[nodiscard]] static result<std::shared_ptr<device>> open(ibv_device* listed);

  std::unique_ptr<ibv_context, verbs_deleter<ibv_close_device>> context_;
  std::unique_ptr<ibv_pd, verbs_deleter<ibv_dealloc_pd>> protection_domain_;
  ibv_device_attr limits_{};
};

} // namespace weft::detail
