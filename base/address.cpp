#include "base/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

constexpr std::size_t max_host_bytes = 253; // The longest DNS name.

bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '-' || c == '_';
  });
}

bool is_ipv6(std::string_view text) {
  const auto zone = text.find('%');
  const auto digits = std::string{text.substr(0, zone)};
  auto parsed = in6_addr{};
  return digits.find('\0') == std::string::npos &&
         ::inet_pton(AF_INET6, digits.c_str(), &parsed) == 1 &&
         (zone == std::string_view::npos || is_name(text.substr(zone + 1)));
}

} // namespace

result<address> address::parse(std::string_view text) {
  const auto invalid = [&](std::string_view why) {
    return detail::fail(errc::invalid_address,
                        fmt::format("'{}' is not an address: {}; write host:port or [IPv6]:port",
                                    detail::escaped(text.substr(0, max_host_bytes)), why));
  };

  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) {
    return invalid("it has no port");
  }
  const auto digits = text.substr(colon + 1);
  auto port = std::uint16_t{};
  const auto [end, status] = std::from_chars(digits.begin(), digits.end(), port);
  if (status != std::errc{} || end != digits.end()) {
    return invalid("the port is not a number from 0 to 65535");
  }

  auto host = text.substr(0, colon);
  if (host.empty() || host.size() > max_host_bytes) {
    return invalid(host.empty() ? "it has no host" : "the host is over 253 bytes long");
  }
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!is_ipv6(host)) {
      return invalid("the brackets do not hold an IPv6 address");
    }
  } else if (!is_name(host)) {
    return invalid(is_ipv6(host) ? "an IPv6 address needs brackets"
                                 : "the host is neither a name nor an IP address");
  }
  return address{std::string{host}, port};
}

bool detail::is_loopback(const address& where) {
  auto four = in_addr{};
  auto six = in6_addr{};
  if (::inet_pton(AF_INET, where.host.c_str(), &four) == 1) {
    return ntohl(four.s_addr) >> 24U == IN_LOOPBACKNET;
  }
  return ::inet_pton(AF_INET6, where.host.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

std::string to_string(const address& where) {
  return where.host.find(':') == std::string::npos ? fmt::format("{}:{}", where.host, where.port)
                                                   : fmt::format("[{}]:{}", where.host, where.port);
}

} // namespace weft
