// fi_getinfo. It answers with the best interface that fits the question, once for each address
// format. Given several, Open MPI would spread a machine's ranks over them, loopback included.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <set>

#include <fmt/format.h>

#include "attributes.hpp"
#include "domain.hpp"
#include "errors.hpp"
#include "hints.hpp"
#include "provider.hpp"
#include "settings.hpp"

namespace weft::libfabric {
namespace {

using info_list = std::unique_ptr<fi_info, void (*)(fi_info*)>;

/// A program asks many times, and the utility providers ask again for it.
void tell_user_once(const std::string& text) {
  static auto mutex = std::mutex{};
  static auto told = std::set<std::string>{};
  if (const auto lock = std::scoped_lock{mutex}; told.insert(text).second) {
    tell_user(text);
  }
}

/// fi_freeinfo frees it.
void* copy_to_heap(std::span<const std::byte> bytes) {
  auto* copy = std::malloc(bytes.size());
  return copy != nullptr ? std::memcpy(copy, bytes.data(), bytes.size()) : throw std::bad_alloc{};
}

char* copy_to_heap(const std::string& text) {
  return static_cast<char*>(copy_to_heap(std::as_bytes(std::span{text.c_str(), text.size() + 1})));
}

/// The addresses that the caller has named. An empty list leaves the choice to the provider.
struct named_addresses {
  /// Empty if one of them is no address.
  [[nodiscard]] static std::optional<named_addresses> of(const char* node, const char* service,
                                                         std::uint64_t flags,
                                                         const fi_info& hints) {
    auto made = named_addresses{};
    const bool is_source = (flags & FI_SOURCE) != 0;
    if (is_source || node != nullptr || service != nullptr) {
      auto& named = is_source || node == nullptr ? made.sources : made.destinations;
      named = socket_address::resolve(node, service, (flags & FI_NUMERICHOST) != 0);
      if (named.empty()) {
        return std::nullopt;
      }
    }
    const auto add = [](std::vector<socket_address>& to, const void* bytes, std::size_t size) {
      if (bytes == nullptr || !to.empty()) {
        return true;
      }
      const auto read = socket_address::from(bytes, size);
      return read && (to.push_back(*read), true);
    };
    return add(made.sources, hints.src_addr, hints.src_addrlen) &&
                   add(made.destinations, hints.dest_addr, hints.dest_addrlen)
               ? std::optional{made}
               : std::nullopt;
  }

  [[nodiscard]] std::optional<socket_address> destination_for(const socket_address& own) const {
    const auto found = std::ranges::find(destinations, own.format(), &socket_address::format);
    return found != destinations.end() ? std::optional{*found} : std::nullopt;
  }

  /// Where an endpoint on that interface would listen, if the interface fits.
  [[nodiscard]] std::optional<socket_address> source_on(const socket_address& own,
                                                        bool is_chosen) const {
    const auto destination = destination_for(own);
    if (!destinations.empty() && !destination) {
      return std::nullopt;
    }
    auto port = std::optional<std::uint16_t>{sources.empty() ? std::optional{0} : std::nullopt};
    for (const auto& named : sources) {
      if (named.has_host_of(own) ||
          (named.is_loopback() && own.is_loopback() && named.format() == own.format())) {
        return named;
      }
      port = named.is_wildcard() && named.format() == own.format() ? named.port() : port;
    }
    if (!port) {
      return std::nullopt;
    }
    const auto route = destination && !is_chosen ? socket_address::route_to(*destination) : own;
    return route && route->has_host_of(own) ? std::optional{own.with_port(*port)} : std::nullopt;
  }

  std::vector<socket_address> sources;
  std::vector<socket_address> destinations;
};

bool fits_format(std::uint32_t asked, const socket_address& address) noexcept {
  constexpr std::uint32_t either_ip_version = 17; // FI_SOCKADDR_IP, which is newer than 1.17.
  return asked == FI_FORMAT_UNSPEC || asked == FI_SOCKADDR || asked == either_ip_version ||
         asked == address.format();
}

bool fits_names(const fi_info& hints, const std::string& interface) {
  const auto* opened = hints.domain_attr != nullptr && hints.domain_attr->domain != nullptr
                           ? dynamic_cast<domain*>(object::behind(&hints.domain_attr->domain->fid))
                           : nullptr;
  return hints.domain_attr == nullptr ||
         ((hints.domain_attr->name == nullptr || hints.domain_attr->name == interface) &&
          (hints.domain_attr->domain == nullptr ||
           (opened != nullptr && opened->name() == interface)));
}

bool fits_fabric(const fi_info& hints) noexcept {
  const auto* asked = hints.fabric_attr;
  return asked == nullptr ||
         ((asked->name == nullptr || asked->name == provider_name) &&
          (asked->fabric == nullptr || object::behind(&asked->fabric->fid) != nullptr) &&
          asked->prov_version <= provider().version);
}

info_list describe(std::uint32_t version, const fi_info& hints, const std::string& interface,
                   const socket_address& source, const std::optional<socket_address>& destination) {
  auto made = info_list{fi_allocinfo(), fi_freeinfo};
  if (!made) {
    throw std::bad_alloc{};
  }
  describe_offer(version, hints, *made);
  made->addr_format =
      hints.addr_format == FI_SOCKADDR ? std::uint32_t{FI_SOCKADDR} : source.format();
  made->src_addr = copy_to_heap(source.bytes());
  made->src_addrlen = source.bytes().size();
  if (destination) {
    made->dest_addr = copy_to_heap(destination->bytes());
    made->dest_addrlen = destination->bytes().size();
  }
  made->domain_attr->name = copy_to_heap(interface);
  made->domain_attr->domain = hints.domain_attr != nullptr ? hints.domain_attr->domain : nullptr;
  made->fabric_attr->name = copy_to_heap(std::string{provider_name});
  made->fabric_attr->fabric = hints.fabric_attr != nullptr ? hints.fabric_attr->fabric : nullptr;
  return made;
}

} // namespace

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** found) {
  const auto asked = hints != nullptr ? *hints : fi_info{};
  if (!can_satisfy(version, asked) || !fits_fabric(asked)) {
    return -FI_ENODATA;
  }
  const auto configured = settings::read();
  const auto interfaces = configured.and_then(&settings::interfaces);
  if (!interfaces) {
    tell_user_once(interfaces.error().message());
    return -FI_ENODATA;
  }
  const auto named = named_addresses::of(node, service, flags, asked);
  if (!named) {
    return -FI_ENODATA;
  }
  auto list = info_list{nullptr, fi_freeinfo};
  fi_info* last = nullptr;
  std::uint32_t format = FI_FORMAT_UNSPEC; // Of `last`. The interfaces have IPv4 first.
  auto forbidden = std::string{};
  for (const auto& [name, address] : *interfaces) {
    const auto source = named->source_on(address, !configured->options.interface.empty());
    if (!source || !fits_format(asked.addr_format, address) || !fits_names(asked, name)) {
      continue;
    }
    if (last != nullptr && (last->domain_attr->name != name || format >= address.format())) {
      continue;
    }
    if (!address.is_loopback() && !configured->may_leave_loopback()) {
      forbidden = name;
      continue;
    }
    auto* next = describe(version, asked, name, *source, named->destination_for(address)).release();
    last != nullptr ? static_cast<void>(last->next = next) : list.reset(next);
    last = next;
    format = address.format();
  }
  if (!list && !forbidden.empty()) {
    tell_user_once(fmt::format("using {} without a key would let in anyone who can reach it; {}",
                               forbidden, settings::key_remedy));
  }
  *found = list.release();
  return *found != nullptr ? 0 : -FI_ENODATA;
}

} // namespace weft::libfabric
