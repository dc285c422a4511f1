#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft::libfabric {

/// The name of an endpoint: the IPv4 or IPv6 address and the port at which it listens.
class socket_address {
public:
  /// Empty unless the bytes are a sockaddr_in or a sockaddr_in6.
  [[nodiscard]] static std::optional<socket_address> from(const void* bytes,
                                                          std::size_t size) noexcept;

  /// As getaddrinfo(). `node` may also be a string such as `fi_sockaddr_in://192.0.2.1:7400`.
  [[nodiscard]] static std::vector<socket_address> resolve(const char* node, const char* service,
                                                           bool is_numeric);

  /// The address from which this machine would reach that one.
  [[nodiscard]] static std::optional<socket_address> route_to(const socket_address& destination);

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept;

  /// FI_SOCKADDR_IN or FI_SOCKADDR_IN6.
  [[nodiscard]] std::uint32_t format() const noexcept;

  /// The 4 or 16 bytes of the address itself.
  [[nodiscard]] std::span<const std::uint8_t> host_bytes() const noexcept;
  [[nodiscard]] std::uint16_t port() const noexcept;
  [[nodiscard]] socket_address with_port(std::uint16_t port) const noexcept;
  [[nodiscard]] bool has_host_of(const socket_address& other) const noexcept;
  [[nodiscard]] bool is_loopback() const noexcept;
  [[nodiscard]] bool is_wildcard() const noexcept;

  /// `subnet` is a numeric address, with or without a prefix length. False for any other text.
  [[nodiscard]] bool is_in_subnet(const std::string& subnet) const;

  /// `host:port`, as weft takes it. Two names are the same endpoint if these are equal.
  [[nodiscard]] std::string text() const;

  /// As fi_av_straddr shows it.
  [[nodiscard]] std::string uri() const;

  /// A loopback address means another place on each machine. So an endpoint puts a hash of its
  /// machine and network namespace in the padding of an IPv4 one, for is_foreign_loopback().
  [[nodiscard]] socket_address marked() const;
  [[nodiscard]] bool is_foreign_loopback() const;

private:
  [[nodiscard]] bool is_v4() const noexcept { return v6_.sin6_family == AF_INET; }

  union {
    sockaddr_in6 v6_{};
    sockaddr_in v4_;
  };
};

} // namespace weft::libfabric
