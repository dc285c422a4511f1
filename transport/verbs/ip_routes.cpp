#include "transport/verbs/ip_routes.hpp"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <array>
#include <bit>
#include <span>

#include "base/descriptor.hpp"

namespace weft::detail {
namespace {

template <class SocketAddress>
bool ask_for_source(int family, SocketAddress& where) {
  const auto probe = descriptor{::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  auto size = socklen_t{sizeof where};
  auto* plain = reinterpret_cast<sockaddr*>(&where);
  return ::connect(probe.get(), plain, size) == 0 && ::getsockname(probe.get(), plain, &size) == 0;
}

/// A request or the start of its answer. See rtnetlink(7).
struct route_message {
  /// `value` is a multiple of 4 bytes long.
  void add(unsigned short type, const_bytes value) noexcept {
    const auto attribute = rtattr{static_cast<unsigned short>(sizeof(rtattr) + value.size()), type};
    auto* end = &attributes.at(header.nlmsg_len - sizeof header - sizeof route);
    copy_bytes(copy_bytes(end, bytes_of(attribute)), value);
    header.nlmsg_len += attribute.rta_len;
  }

  nlmsghdr header{sizeof(nlmsghdr) + sizeof(rtmsg), RTM_GETROUTE, NLM_F_REQUEST, 0, 0};
  rtmsg route{};
  std::array<std::byte, 64> attributes{};
};

} // namespace

std::optional<gid> default_source_for(gid peer) {
  constexpr std::uint16_t roce_port = 4791;
  if (is_ipv4(peer)) {
    auto* last_word = reinterpret_cast<std::byte*>(&peer[12]);
    auto where = sockaddr_in{AF_INET, htons(roce_port), load<in_addr>(last_word), {}};
    const bool routed = ask_for_source(AF_INET, where);
    store(last_word, where.sin_addr);
    return routed ? std::optional{peer} : std::nullopt;
  }
  auto where = sockaddr_in6{AF_INET6, htons(roce_port), 0, std::bit_cast<in6_addr>(peer), 0};
  return ask_for_source(AF_INET6, where) ? std::optional{std::bit_cast<gid>(where.sin6_addr)}
                                         : std::nullopt;
}

std::optional<int> route_prefix(const port_gid& source, const gid& peer) {
  if (is_ipv4(source.value) != is_ipv4(peer) || is_link_local(source.value) ||
      source.interface == 0) {
    return std::nullopt;
  }
  const std::size_t size = is_ipv4(peer) ? 4 : 16;
  auto message = route_message{};
  message.route.rtm_family = is_ipv4(peer) ? AF_INET : AF_INET6;
  message.route.rtm_dst_len = message.route.rtm_src_len = static_cast<unsigned char>(8 * size);
  // Without this flag, the kernel takes any address to be on the link that it is asked about.
  message.route.rtm_flags = RTM_F_FIB_MATCH;
  message.add(RTA_DST, bytes_of(peer).last(size));
  message.add(RTA_SRC, bytes_of(source.value).last(size));
  message.add(RTA_OIF, bytes_of(source.interface));

  // The kernel answers inside the send.
  const auto kernel = descriptor{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
  const bool answered = ::send(kernel.get(), &message, message.header.nlmsg_len, 0) > 0 &&
                        ::recv(kernel.get(), &message, sizeof message, MSG_DONTWAIT) > 0;
  return answered && message.header.nlmsg_type == RTM_NEWROUTE &&
                 message.route.rtm_type == RTN_UNICAST
             ? std::optional<int>{message.route.rtm_dst_len}
             : std::nullopt;
}

} // namespace weft::detail
