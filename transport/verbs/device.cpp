#include "transport/verbs/device.hpp"

#include <algorithm>
#include <cerrno>
#include <span>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {
namespace {

constexpr int max_gid_index = 255; // ibv_global_route has 8 bits for it.

bool is_ipv4(const gid& value) {
  constexpr auto mapped = std::array<std::uint8_t, 12>{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(mapped.begin(), mapped.end(), value.begin());
}

/// How well a GID suits traffic from `local`; zero if not at all. Loopback has no GID, and there
/// any will do: two processes that choose alike reach each other.
int rank(const ibv_gid_entry& entry, const gid& value, const address& local) {
  if (entry.gid_type == IBV_GID_TYPE_IB) {
    return 1;
  }
  if (!is_loopback(local) && gid_of(local.host) != value) {
    return 0;
  }
  return 1 + (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 0) + (is_ipv4(value) ? 1 : 0);
}

struct device_pin final : pin {
  device_pin(std::shared_ptr<device> home, registration made) noexcept
      : owner{std::move(home)}, region{std::move(made)} {}

  std::shared_ptr<device> owner;
  registration region;
};

} // namespace

result<std::vector<std::shared_ptr<device>>> device::open_all() {
  int count = 0;
  const auto list = std::unique_ptr<ibv_device*, verbs_deleter<ibv_free_device_list>>{
      ::ibv_get_device_list(&count)};
  auto why = error{errc::transport_unavailable, "this machine has no RDMA device"};
  auto opened = std::vector<std::shared_ptr<device>>{};
  for (auto* listed : std::span{list.get(), list ? static_cast<std::size_t>(count) : 0}) {
    if (auto one = open(listed)) {
      opened.push_back(std::move(*one));
    } else {
      why = one.error();
    }
  }
  if (opened.empty()) {
    return failure{why};
  }
  std::ranges::sort(opened, {}, [](const auto& one) { return one->port_name(1); });
  return opened;
}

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
  if (const int status = ::ibv_query_device(opened->context(), &opened->limits_); status != 0) {
    return failed("ibv_query_device", status);
  }
  opened->protection_domain_.reset(::ibv_alloc_pd(opened->context()));
  if (!opened->protection_domain_) {
    return failed("ibv_alloc_pd", errno);
  }
  return opened;
}

std::string device::port_name(std::uint8_t port) const {
  return fmt::format("{}:{}", ::ibv_get_device_name(context_->device), port);
}

result<route> device::find_route(std::uint8_t port, const address& local) const {
  auto best = route{.port = port};
  if (::ibv_query_port(context(), port, &best.attributes) != 0 ||
      best.attributes.state != IBV_PORT_ACTIVE) {
    return fail(errc::transport_unavailable, "RDMA port " + port_name(port) + " is not active");
  }
  int best_rank = 0;
  for (int index = 0; index < std::min(best.attributes.gid_tbl_len, max_gid_index + 1); ++index) {
    auto entry = ibv_gid_entry{};
    if (::ibv_query_gid_ex(context(), port, static_cast<std::uint32_t>(index), &entry, 0) != 0) {
      continue; // An empty slot.
    }
    const auto value = std::bit_cast<gid>(entry.gid);
    if (const int suits = rank(entry, value, local); suits > best_rank) {
      best_rank = suits;
      best.gid_index = static_cast<std::uint8_t>(index);
      best.global_id = value;
    }
  }
  if (best_rank == 0) {
    return fail(errc::unreachable,
                fmt::format("RDMA port {} has no GID for {}, the source address of the route to "
                            "the peer; dial the peer's address on the RDMA network",
                            port_name(port), local.host));
  }
  return best;
}

result<registration> device::try_register(address_range range, unsigned access) const {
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
  return (flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) != 0 &&
         (flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0;
}

memory_window device::allocate_window() const noexcept {
  return memory_window{::ibv_alloc_mw(protection_domain(), IBV_MW_TYPE_2)};
}

} // namespace weft::detail
