#include "transport/verbs/device.hpp"

#include <fcntl.h>

#include <cerrno>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {
namespace {

struct device_pin final : pin {
  device_pin(std::shared_ptr<device> pinned_on, registration made) noexcept
      : owner{std::move(pinned_on)}, region{std::move(made)} {}

  std::shared_ptr<device> owner;
  registration region;
};

} // namespace

result<std::shared_ptr<device>> device::open(ibv_device* listed) {
  const auto failed = [&](std::string_view call, int number) {
    return fail_system(errc::transport_unavailable,
                       fmt::format("{} on {}", call, ::ibv_get_device_name(listed)), number);
  };
  auto opened = std::make_shared<device>();
  opened->context_.reset(::ibv_open_device(listed));
  if (!opened->context_) {
    return failed("ibv_open_device", errno);
  }
  opened->files_ = {closed_in_children{opened->context()->cmd_fd},
                    closed_in_children{opened->context()->async_fd}};
  if (::fcntl(opened->context()->async_fd, F_SETFL, O_NONBLOCK) != 0) {
    return failed("fcntl", errno);
  }
  if (const int status = ::ibv_query_device(opened->context(), &opened->limits_); status != 0) {
    return failed("ibv_query_device", status);
  }
  opened->protection_domain_.reset(::ibv_alloc_pd(opened->context()));
  if (!opened->protection_domain_) {
    return failed("ibv_alloc_pd", errno);
  }
  return opened;
}

ibv_qp* create_queue_pair(const device& owner, ibv_qp_init_attr& wanted) noexcept {
  // No attribute gives a device's limit, so the only way is to ask for less and less.
  for (const auto inline_bytes : {256U, 64U, 0U}) {
    wanted.cap.max_inline_data = inline_bytes;
    if (auto* made = ::ibv_create_qp(owner.protection_domain(), &wanted)) {
      return made;
    }
  }
  return nullptr;
}

std::string device::port_name(std::uint8_t port) const {
  return fmt::format("{}:{}", ::ibv_get_device_name(context_->device), port);
}

result<registration> device::try_register(address_range range, unsigned access) const {
  if (gone_) {
    return fail(errc::link_lost, "the RDMA device has been removed");
  }
  // In parentheses to get the function, not the macro that wants constant flags.
  auto region = registration{
      (::ibv_reg_mr)(protection_domain(), range.data(), range.size(), static_cast<int>(access))};
  if (region) {
    return region;
  }
  const int number = errno;
  // The kernel says EPERM if the limit is zero.
  if (const auto limit = memlock_limit(); limit && number == (limit == 0U ? EPERM : ENOMEM)) {
    return fail(errc::memlock_limit,
                fmt::format("ibv_reg_mr cannot pin {} more bytes within the memlock limit of {}; "
                            "raise it with `ulimit -l` or systemd's LimitMEMLOCK",
                            range.size(), *limit));
  }
  return fail_system(errc::transport_unavailable,
                     fmt::format("ibv_reg_mr of {} bytes", range.size()), number);
}

result<registration> device::register_memory(const_bytes range, unsigned access) const {
  return registration_cache::making_room(
      [&] { return try_register(address_range::of(range), access); });
}

result<std::unique_ptr<pin>> device::pin_memory(address_range range, bool writable) {
  // The kernel pins for writing if windows may be bound, so read-only memory can have none.
  const auto binding = has_windows() ? unsigned{IBV_ACCESS_MW_BIND} : 0U;
  return try_register(range, writable ? IBV_ACCESS_LOCAL_WRITE | binding : 0U)
      .map([&](registration made) -> std::unique_ptr<pin> {
        return std::make_unique<device_pin>(shared_from_this(), std::move(made));
      });
}

ibv_mr& device::region_of(const pin& pinned) noexcept {
  return *static_cast<const device_pin&>(pinned).region;
}

bool device::has_windows() const noexcept {
  const auto flags = limits_.device_cap_flags;
  return (flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0;
}

memory_window device::allocate_window() const noexcept {
  return memory_window{::ibv_alloc_mw(protection_domain(), IBV_MW_TYPE_2)};
}

} // namespace weft::detail
