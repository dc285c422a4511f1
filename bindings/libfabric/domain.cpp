#include "domain.hpp"

#include <algorithm>
#include <utility>

#include "address_vector.hpp"
#include "completion_queue.hpp"
#include "counter.hpp"
#include "endpoint.hpp"
#include "event_queue.hpp"
#include "operations.hpp"

namespace weft::libfabric {
namespace {

/// fi_mr(3).
class memory_region final : public object {
public:
  memory_region(domain& parent, void* context) noexcept
      : facade_{*this, FI_CLASS_MR, context}, domain_{parent} {
    facade_.seen.mem_desc = this;
  }

  ~memory_region() override {
    if (is_open_to_peers_) {
      domain_->regions().remove(facade_.seen.key);
    }
  }

  [[nodiscard]] fid_mr* handle() noexcept { return &facade_.seen; }

  [[nodiscard]] result<> open_to_peers(std::span<std::byte> bytes, rights access,
                                       std::optional<std::uint64_t> wanted_key) {
    return domain_->regions().add(bytes, access, wanted_key).map([this](std::uint64_t key) {
      facade_.seen.key = key;
      is_open_to_peers_ = true;
    });
  }

private:
  facade<fid_mr> facade_;
  use<domain> domain_;
  bool is_open_to_peers_ = false;
};

rights rights_of(std::uint64_t access) noexcept {
  return ((access & FI_REMOTE_READ) != 0 ? rights::remote_read : rights::none) |
         ((access & FI_REMOTE_WRITE) != 0 ? rights::remote_write | rights::atomic : rights::none);
}

bool has_mode(int mr_mode, int bit) noexcept {
  return mr_mode == FI_MR_BASIC || (mr_mode & bit) != 0;
}

/// Without a source address, an fi_info means the first address of the interface that it names.
result<interface_address> place_of(const fi_info& info, const settings& configured) {
  const std::string name = info.domain_attr->name != nullptr ? info.domain_attr->name : "";
  if (const auto source = socket_address::from(info.src_addr, info.src_addrlen);
      source && !source->is_wildcard()) {
    return interface_address{name, source->with_port(0)};
  }
  return configured.interfaces().and_then([&](const auto& all) -> result<interface_address> {
    const auto found = std::ranges::find_if(all, [&](const interface_address& each) {
      return (name.empty() || each.name == name) &&
             (info.addr_format <= FI_SOCKADDR || info.addr_format == each.address.format());
    });
    if (found == all.end()) {
      return tl::unexpected{error{errc::invalid_address, "the domain names no usable interface"}};
    }
    return *found;
  });
}

} // namespace

int domain::open(fid_fabric* parent, fi_info* info, fid_domain** opened, void* context) {
  if (info == nullptr || info->domain_attr == nullptr) {
    return -FI_EINVAL;
  }
  const auto configured = settings::read();
  const auto place =
      configured.and_then([&](const settings& read) { return place_of(*info, read); });
  if (!place) {
    tell_user(place.error().message());
    return -fabric_errno(place.error());
  }
  auto* made = new domain{owner_of<fabric>(parent), *configured, *place, info->domain_attr->mr_mode,
                          context};
  *opened = &made->facade_.seen;
  return 0;
}

domain::domain(fabric& parent, settings configured, interface_address place, int mr_mode,
               void* context)
    : facade_{*this, FI_CLASS_DOMAIN, context},
      fabric_{parent},
      settings_{std::move(configured)},
      place_{std::move(place)},
      picks_keys_{has_mode(mr_mode, FI_MR_PROV_KEY)},
      regions_{has_mode(mr_mode, FI_MR_VIRT_ADDR) ? key_mode::basic : key_mode::scalable} {
  static auto ops = fi_ops_domain{.size = sizeof(fi_ops_domain),
                                  .av_open = entry_point<address_vector::open>,
                                  .cq_open = entry_point<completion_queue::open>,
                                  .endpoint = entry_point<endpoint::open>,
                                  .scalable_ep = unsupported,
                                  .cntr_open = entry_point<counter::open>,
                                  .poll_open = unsupported,
                                  .stx_ctx = unsupported,
                                  .srx_ctx = unsupported,
                                  .query_atomic = entry_point<query_atomic>,
                                  .query_collective = unsupported,
                                  .endpoint2 = unsupported};
  static auto memory_ops = fi_ops_mr{.size = sizeof(fi_ops_mr),
                                     .reg = method<domain, &domain::register_memory>,
                                     .regv = method<domain, &domain::register_iovs>,
                                     .regattr = method<domain, &domain::register_with_attr>};
  facade_.seen.ops = &ops;
  facade_.seen.mr = &memory_ops;
}

int domain::bind(object& other, std::uint64_t flags) {
  if (dynamic_cast<event_queue*>(&other) == nullptr || events_) {
    return -FI_EINVAL;
  }
  if (flags != 0) {
    return -FI_ENOSYS; // Registration is never asynchronous.
  }
  events_ = use{other};
  return 0;
}

int domain::register_memory(const void* buffer, std::size_t size, std::uint64_t access,
                            std::uint64_t offset, std::uint64_t key, std::uint64_t flags,
                            fid_mr** opened, void* context) {
  if (flags != 0) {
    return -FI_EBADFLAGS;
  }
  if (offset != 0) {
    return -FI_EINVAL;
  }
  auto made = std::make_unique<memory_region>(*this, context);
  made->handle()->key = key;
  // weft takes any local buffer, so only memory that peers use has to be registered.
  if (const auto granted = rights_of(access); granted != rights::none && size != 0) {
    const auto bytes = std::span{static_cast<std::byte*>(const_cast<void*>(buffer)), size};
    const auto added =
        made->open_to_peers(bytes, granted, picks_keys_ ? std::nullopt : std::optional{key});
    if (!added) {
      if (added.error().code() == errc::memlock_limit) {
        tell_user(added.error().message());
      }
      return -fabric_errno(added.error());
    }
  }
  *opened = made.release()->handle();
  return 0;
}

int domain::register_iovs(const iovec* iovs, std::size_t count, std::uint64_t access,
                          std::uint64_t offset, std::uint64_t key, std::uint64_t flags,
                          fid_mr** opened, void* context) {
  const auto only = count == 1 ? *iovs : iovec{};
  return count > 1 ? -FI_EINVAL
                   : register_memory(only.iov_base, only.iov_len, access, offset, key, flags,
                                     opened, context);
}

/// `iface` counts only with FI_HMEM, which the provider does not offer.
int domain::register_with_attr(const fi_mr_attr* attr, std::uint64_t flags, fid_mr** opened) {
  if (api_version() >= FI_VERSION(1, 5) && attr->auth_key_size != 0) {
    return -FI_ENOSYS;
  }
  return register_iovs(attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                       attr->requested_key, flags, opened, attr->context);
}

} // namespace weft::libfabric
