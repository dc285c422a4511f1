#include "socket_address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <fstream>
#include <memory>
#include <string_view>

#include <rdma/fabric.h>
#include <boost/crc.hpp>

#include <weft/address.hpp>

namespace weft::libfabric {
namespace {

/// The same in all processes that share a loopback interface, and never 0.
std::uint64_t loopback_mark() {
  static const auto mark = [] {
    auto boot = std::string{};
    std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot;
    auto hash = boost::crc_32_type{};
    hash.process_bytes(boot.data(), boot.size());
    struct stat network = {};
    const auto inode = ::stat("/proc/self/ns/net", &network) == 0 ? network.st_ino : 1;
    return (std::uint64_t{hash.checksum()} << 32U) ^ inode;
  }();
  return mark;
}

} // namespace

std::optional<socket_address> socket_address::from(const void* bytes, std::size_t size) noexcept {
  auto made = socket_address{};
  if (bytes == nullptr || size < sizeof(sockaddr_in)) {
    return std::nullopt;
  }
  std::memcpy(&made.v6_, bytes, sizeof(sa_family_t));
  if ((!made.is_v4() && made.v6_.sin6_family != AF_INET6) || size < made.bytes().size()) {
    return std::nullopt;
  }
  std::memcpy(&made.v6_, bytes, made.bytes().size());
  return made;
}

std::vector<socket_address> socket_address::resolve(const char* node, const char* service,
                                                    bool is_numeric) {
  constexpr std::string_view separator = "://";
  if (const auto text = std::string_view{node != nullptr ? node : ""};
      text.starts_with("fi_sockaddr") && text.find(separator) != std::string_view::npos) {
    const auto named = address::parse(text.substr(text.find(separator) + separator.size()));
    return named && service == nullptr
               ? resolve(named->host.c_str(), std::to_string(named->port).c_str(), is_numeric)
               : std::vector<socket_address>{};
  }
  auto wanted = addrinfo{};
  wanted.ai_flags = AI_PASSIVE | (is_numeric ? AI_NUMERICHOST : 0);
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (::getaddrinfo(node, service, &wanted, &list) != 0) {
    return {};
  }
  const auto owner = std::unique_ptr<addrinfo, void (*)(addrinfo*)>{list, ::freeaddrinfo};
  auto found = std::vector<socket_address>{};
  for (; list != nullptr; list = list->ai_next) {
    if (const auto each = from(list->ai_addr, list->ai_addrlen)) {
      found.push_back(*each);
    }
  }
  std::ranges::stable_partition(found, &socket_address::is_v4);
  return found;
}

std::optional<socket_address> socket_address::route_to(const socket_address& destination) {
  // Connecting a datagram socket picks a route, and sends nothing.
  const auto target = destination.with_port(1);
  const int socket = ::socket(target.v6_.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  auto source = sockaddr_in6{};
  auto size = socklen_t{sizeof source};
  const bool routed = ::connect(socket, reinterpret_cast<const sockaddr*>(&target.v6_),
                                static_cast<socklen_t>(target.bytes().size())) == 0 &&
                      ::getsockname(socket, reinterpret_cast<sockaddr*>(&source), &size) == 0;
  ::close(socket);
  return routed ? std::optional{from(&source, size)->with_port(0)} : std::nullopt;
}

std::span<const std::byte> socket_address::bytes() const noexcept {
  return std::as_bytes(std::span{&v6_, 1}).first(is_v4() ? sizeof v4_ : sizeof v6_);
}

std::uint32_t socket_address::format() const noexcept {
  return is_v4() ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
}

std::span<const std::uint8_t> socket_address::host_bytes() const noexcept {
  if (is_v4()) {
    return {reinterpret_cast<const std::uint8_t*>(&v4_.sin_addr), sizeof v4_.sin_addr};
  }
  return v6_.sin6_addr.s6_addr;
}

std::uint16_t socket_address::port() const noexcept {
  return ntohs(v6_.sin6_port);
}

socket_address socket_address::with_port(std::uint16_t port) const noexcept {
  auto made = *this;
  made.v6_.sin6_port = htons(port);
  return made;
}

bool socket_address::has_host_of(const socket_address& other) const noexcept {
  return std::ranges::equal(host_bytes(), other.host_bytes());
}

bool socket_address::is_loopback() const noexcept {
  return is_v4() ? host_bytes().front() == IN_LOOPBACKNET
                 : std::ranges::equal(host_bytes(), in6addr_loopback.s6_addr);
}

bool socket_address::is_wildcard() const noexcept {
  return std::ranges::all_of(host_bytes(), [](std::uint8_t each) { return each == 0; });
}

bool socket_address::is_in_subnet(const std::string& subnet) const {
  const auto slash = std::min(subnet.find('/'), subnet.size());
  const auto bases = resolve(subnet.substr(0, slash).c_str(), nullptr, true);
  const auto own = host_bytes();
  auto bits = 8 * own.size();
  const auto* end = subnet.data() + subnet.size();
  if (slash != subnet.size()) {
    if (const auto read = std::from_chars(&subnet[slash + 1], end, bits);
        read.ec != std::errc{} || read.ptr != end) {
      return false;
    }
  }
  if (bases.empty() || bases.front().format() != format() || bits > 8 * own.size()) {
    return false;
  }
  const auto base = bases.front().host_bytes();
  return std::ranges::equal(own.first(bits / 8), base.first(bits / 8)) &&
         (bits % 8 == 0 || (own[bits / 8] ^ base[bits / 8]) >> (8 - bits % 8) == 0);
}

std::string socket_address::text() const {
  auto host = std::array<char, INET6_ADDRSTRLEN>{};
  ::inet_ntop(v6_.sin6_family, host_bytes().data(), host.data(), host.size());
  return to_string(address{host.data(), port()});
}

std::string socket_address::uri() const {
  return (is_v4() ? "fi_sockaddr_in://" : "fi_sockaddr_in6://") + text();
}

socket_address socket_address::marked() const {
  auto made = *this;
  if (is_v4() && is_loopback()) {
    const auto mark = loopback_mark();
    std::memcpy(made.v4_.sin_zero, &mark, sizeof mark);
  }
  return made;
}

bool socket_address::is_foreign_loopback() const {
  if (!is_v4() || !is_loopback()) {
    return false;
  }
  const auto mark = std::bit_cast<std::uint64_t>(v4_.sin_zero);
  return mark != 0 && mark != loopback_mark();
}

} // namespace weft::libfabric
