#include "settings.hpp"

#include <ifaddrs.h>
#include <linux/if.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include <fmt/format.h>

#include <weft/config.hpp>

#include "attributes.hpp"
#include "errors.hpp"
#include "provider.hpp"

namespace weft::libfabric {
namespace {

/// A link-local address needs a scope, which differs from one machine to the next.
bool is_link_local(const socket_address& address) {
  const auto host = address.host_bytes();
  return address.format() == FI_SOCKADDR_IN6 && host[0] == 0xfe && (host[1] & 0xc0U) == 0x80;
}

} // namespace

result<settings> settings::read() {
  auto made = settings{};
  made.options.log = forward_log;
  // MPI programs count on small messages being buffered, and at the budget such a program hangs.
  made.options.receive_budget_bytes = buffered_receive_bytes;
  made.options.total_receive_budget_bytes = 4 * buffered_receive_bytes;
  char* path = nullptr;
  fi_param_get_str(&provider(), "config", &path);
  return (path != nullptr ? read_config_file(made.options, path) : result<>{})
      .and_then([&] { return read_config_environment(made.options); })
      .map([&] { return made; });
}

bool settings::may_leave_loopback() const noexcept {
  const auto& domain = options.domain;
  return options.allow_unauthenticated || !options.key_file.empty() || !domain.key_file.empty() ||
         !domain.auth_key.empty() || !domain.certificate.chain.empty();
}

result<std::vector<interface_address>> settings::interfaces() const {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) {
    return tl::unexpected{error{errc::system_error, "cannot list the network interfaces: " +
                                                        std::generic_category().message(errno)}};
  }
  const auto owner = std::unique_ptr<ifaddrs, void (*)(ifaddrs*)>{list, ::freeifaddrs};
  const auto& wanted = options.interface;
  auto found = std::vector<interface_address>{};
  auto others = std::vector<std::string>{};
  for (; list != nullptr; list = list->ifa_next) {
    const auto address = socket_address::from(list->ifa_addr, sizeof(sockaddr_in6));
    // The carrier, and not IFF_RUNNING, which follows it up to a second later.
    if (!address || (list->ifa_flags & IFF_LOWER_UP) == 0 || is_link_local(*address)) {
      continue;
    }
    if (wanted.empty() || wanted == list->ifa_name || address->is_in_subnet(wanted)) {
      found.push_back({list->ifa_name, *address});
    } else if (std::ranges::count(others, list->ifa_name) == 0) {
      others.emplace_back(list->ifa_name);
    }
  }
  if (found.empty()) {
    return tl::unexpected{error{
        errc::invalid_argument,
        fmt::format("the option `interface` is {:?}, and no running interface has such a name "
                    "or address; this machine has {}",
                    wanted, fmt::join(others, ", "))}};
  }
  std::ranges::stable_sort(found, {}, [this](const interface_address& each) {
    return std::pair{each.address.is_loopback() == may_leave_loopback(), each.address.format()};
  });
  return found;
}

} // namespace weft::libfabric
