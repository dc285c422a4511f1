#pragma once

#include <memory>
#include <mutex>

#include "transport/link.hpp"
#include "transport/verbs/route.hpp"

namespace weft::detail {

/// A port of an RDMA device, for `verbs` or for `ud`. It goes by its name, and so outlasts the
/// device's removal and return.
class rdma_port final : public port, public std::enable_shared_from_this<rdma_port> {
public:
  rdma_port(transport kind, std::string name, std::uint8_t number) noexcept
      : kind_{kind}, name_{std::move(name)}, number_{number} {}

  [[nodiscard]] transport kind() const noexcept override { return kind_; }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::uint8_t number() const noexcept { return number_; }
  [[nodiscard]] bool is_striped() const noexcept override { return kind_ == transport::verbs; }

  [[nodiscard]] std::size_t rails() const override {
    const auto present = owner();
    const auto state = present ? present->port(number_) : nullptr;
    return state && state->attributes.state == IBV_PORT_ACTIVE ? state->wires : 0;
  }

  [[nodiscard]] std::shared_ptr<pinner> pinning_device() const override {
    return kind_ == transport::verbs ? owner() : nullptr;
  }

  [[nodiscard]] result<> serves(const address& local) const override {
    return find_route(owner().get(), local).map([](const route& /*way*/) {});
  }

  [[nodiscard]] result<std::unique_ptr<link_source>> open_nic(const domain_memory& memory) override;

  /// Null while it is removed.
  [[nodiscard]] std::shared_ptr<device> owner() const {
    const auto lock = std::scoped_lock{mutex_};
    return device_;
  }

  void set_owner(std::shared_ptr<device> present) {
    const auto lock = std::scoped_lock{mutex_};
    device_.swap(present);
  }

  /// A rail may be a guess, since it is one of several. The only port of a link may not.
  [[nodiscard]] result<route> find_route(const device* present, const address& local) const {
    if (present == nullptr || present->is_gone()) {
      return fail(errc::transport_unavailable, "RDMA port " + name_ + " has been removed");
    }
    if (kind_ == transport::verbs && !present->has_caught_up()) {
      return fail(errc::transport_unavailable,
                  "RDMA port " + name_ + " is still pinning the regions");
    }
    auto found = route::from(*present, number_, local);
    if (found && !found->is_sure && !is_striped()) {
      return fail(errc::unreachable, "RDMA port " + name_ + " has no GID for " + local.host +
                                         ", the source address of the route to the peer; dial the "
                                         "peer's address on the RDMA network");
    }
    return found;
  }

private:
  transport kind_;
  std::string name_;
  std::uint8_t number_;
  mutable std::mutex mutex_;
  std::shared_ptr<device> device_;
};

[[nodiscard]] std::unique_ptr<link_source> make_verbs_nic(std::shared_ptr<rdma_port> source,
                                                          const domain_memory& memory);
[[nodiscard]] std::unique_ptr<link_source> make_ud_nic(std::shared_ptr<rdma_port> source);

inline result<std::unique_ptr<link_source>> rdma_port::open_nic(const domain_memory& memory) {
  return kind_ == transport::verbs ? make_verbs_nic(shared_from_this(), memory)
                                   : make_ud_nic(shared_from_this());
}

} // namespace weft::detail
