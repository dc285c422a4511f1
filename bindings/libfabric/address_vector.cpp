#include "address_vector.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include <fmt/format.h>

#include "attributes.hpp"

namespace weft::libfabric {

int address_vector::open(fid_domain* parent, fi_av_attr* attr, fid_av** opened, void* context) {
  if (attr == nullptr || attr->type > FI_AV_TABLE || attr->count > max_addresses) {
    return -FI_EINVAL;
  }
  if (attr->name != nullptr || attr->rx_ctx_bits != 0 || (attr->flags & ~FI_SYMMETRIC) != 0) {
    return -FI_ENOSYS;
  }
  attr->type = attr->type != FI_AV_UNSPEC ? attr->type : FI_AV_TABLE;
  *opened = &(new address_vector{owner_of<domain>(parent), context})->facade_.seen;
  return 0;
}

address_vector::address_vector(domain& parent, void* context) noexcept
    : facade_{*this, FI_CLASS_AV, context}, domain_{parent} {
  using self = address_vector;
  static auto ops =
      fi_ops_av{.size = sizeof(fi_ops_av),
                .insert = method<self, &self::insert>,
                .insertsvc = method<self, &self::insert_service>,
                .insertsym = unsupported,
                .remove = method<self, &self::remove>,
                .lookup = method<self, &self::look_up>,
                .straddr =
                    [](fid_av* vector, const void* address, char* buffer, std::size_t* size) {
                      return owner_of<self>(vector).format(address, buffer, size);
                    },
                .av_set = unsupported};
  facade_.seen.ops = &ops;
}

fi_addr_t address_vector::index_of(const std::string& name) const {
  const auto found = indexes_.lower_bound({name, 0});
  return found != indexes_.end() && found->first == name ? found->second : FI_ADDR_NOTAVAIL;
}

int address_vector::check(const std::optional<socket_address>& address) {
  if (!address || address->format() != domain_->address().format() || address->is_wildcard()) {
    return FI_EINVAL;
  }
  const bool has_key = domain_->configured().may_leave_loopback();
  if (address->is_foreign_loopback() || (!address->is_loopback() && !has_key)) {
    if (!std::exchange(has_told_user_, true)) {
      tell_user(has_key ? "a peer on another machine listens only on its loopback interface; give "
                          "every process the key, and set WEFT_CFG_INTERFACE to a network that "
                          "they share"
                        : fmt::format("a peer is on another machine, and without a key weft stays "
                                      "on loopback; {}",
                                      settings::key_remedy));
    }
    return FI_EACCES;
  }
  return gaps_.empty() && addresses_.size() == max_addresses ? FI_ENOSPC : 0;
}

fi_addr_t address_vector::add(const socket_address& address) {
  const auto name = address.text();
  if (gaps_.empty()) {
    addresses_.emplace_back();
    gaps_.insert(addresses_.size() - 1);
  }
  const auto index = *gaps_.begin();
  indexes_.emplace(name, index);
  gaps_.erase(index);
  addresses_[index] = address;
  for (auto* each : watchers) {
    each->handle_insert(name);
  }
  return index;
}

int address_vector::insert(const void* addresses, std::size_t count, fi_addr_t* indexes,
                           std::uint64_t flags, void* context) {
  const bool gives_codes = (flags & FI_SYNC_ERR) != 0;
  if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) {
    return -FI_EBADFLAGS;
  }
  if (count > max_addresses || (count != 0 && addresses == nullptr) ||
      (gives_codes && context == nullptr)) {
    return -FI_EINVAL;
  }
  const auto stride = domain_->address().bytes().size();
  const auto lock = std::scoped_lock{mutex};
  int inserted = 0;
  for (std::size_t each = 0; each < count; ++each) {
    const auto address =
        socket_address::from(static_cast<const std::byte*>(addresses) + each * stride, stride);
    const int code = check(address);
    const auto index = code == 0 ? add(*address) : FI_ADDR_NOTAVAIL;
    inserted += code == 0 ? 1 : 0;
    if (indexes != nullptr) {
      indexes[each] = index;
    }
    if (gives_codes) {
      static_cast<int*>(context)[each] = code;
    }
  }
  return inserted;
}

int address_vector::insert_service(const char* node, const char* service, fi_addr_t* index,
                                   std::uint64_t flags, void* context) {
  const auto found = socket_address::resolve(node, service, false);
  const auto usable =
      std::ranges::find(found, domain_->address().format(), &socket_address::format);
  const auto none = sockaddr_in6{};
  return insert(usable != found.end() ? static_cast<const void*>(usable->bytes().data()) : &none, 1,
                index, flags, context);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libfabric's.
int address_vector::remove(fi_addr_t* indexes, std::size_t count, std::uint64_t flags) {
  if (flags != 0) {
    return -FI_EBADFLAGS;
  }
  const auto lock = std::scoped_lock{mutex};
  int outcome = 0;
  for (const auto index : std::span{indexes, count}) {
    if (find(index) == nullptr) {
      outcome = -FI_EINVAL;
      continue;
    }
    const auto name = addresses_[index]->text();
    gaps_.insert(index);
    indexes_.erase({name, index});
    addresses_[index].reset();
    for (auto* each : watchers) {
      each->handle_remove(name);
    }
  }
  return outcome;
}

int address_vector::look_up(fi_addr_t index, void* address, std::size_t* size) {
  const auto lock = std::scoped_lock{mutex};
  const auto* found = find(index);
  if (found == nullptr) {
    return -FI_EINVAL;
  }
  const auto bytes = found->bytes();
  std::ranges::copy(bytes.first(std::min(bytes.size(), *size)), static_cast<std::byte*>(address));
  *size = bytes.size();
  return 0;
}

const char* address_vector::format(const void* address, char* buffer,
                                   std::size_t* size) const noexcept {
  const auto read = socket_address::from(address, domain_->address().bytes().size());
  const int length = guarded([&] {
    return std::snprintf(buffer, *size, "%s", read ? read->uri().c_str() : "not an address");
  });
  *size = static_cast<std::size_t>(std::max(length, 0)) + 1;
  return length >= 0 ? buffer : nullptr;
}

} // namespace weft::libfabric
