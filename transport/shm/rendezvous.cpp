#include "transport/shm/rendezvous.hpp"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>

#include <fmt/core.h>

#include "base/bytes.hpp"
#include "base/failure.hpp"

namespace weft::detail {
namespace {

constexpr int max_callers = 16;

/// Opens a socket and has `attach`, which is bind or connect, give it the ticket's name.
result<descriptor> open_socket(const rendezvous_ticket& ticket, decltype(::connect)& attach) {
  auto name = sockaddr_un{AF_UNIX, {}};
  const auto text = fmt::format("weft-{:016x}{:016x}", ticket.name[0], ticket.name[1]);
  text.copy(&name.sun_path[1], text.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + text.size());

  auto socket = descriptor::open(::socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (socket && attach(socket.get(), reinterpret_cast<const sockaddr*>(&name), size) == 0) {
    return socket;
  }
  if (errno == ECONNREFUSED) {
    return fail(errc::unreachable, "the two are not on one host and in one network namespace");
  }
  return fail_system(errc::system_error, "a Unix socket", errno);
}

/// Some bytes, with room for one descriptor.
struct descriptor_message {
  explicit descriptor_message(mutable_bytes contents) : vector{contents.data(), contents.size()} {}
  descriptor_message(const descriptor_message&) = delete;
  descriptor_message& operator=(const descriptor_message&) = delete;
  ~descriptor_message() = default;

  [[nodiscard]] bool send(const descriptor& socket, const descriptor& file) {
    auto* passed = CMSG_FIRSTHDR(&header);
    passed->cmsg_len = CMSG_LEN(sizeof(int));
    passed->cmsg_level = SOL_SOCKET;
    passed->cmsg_type = SCM_RIGHTS;
    store(reinterpret_cast<std::byte*>(CMSG_DATA(passed)), file.get());
    return std::cmp_equal(::sendmsg(socket.get(), &header, MSG_NOSIGNAL), vector.iov_len);
  }

  /// As recv(). `file` gets the descriptor, if one came.
  [[nodiscard]] ssize_t receive(const descriptor& socket, descriptor& file) {
    const auto no_fork = fork_guard{};
    const auto size = ::recvmsg(socket.get(), &header, MSG_CMSG_CLOEXEC);
    const auto* passed = size > 0 ? CMSG_FIRSTHDR(&header) : nullptr;
    if (passed != nullptr && passed->cmsg_level == SOL_SOCKET && passed->cmsg_type == SCM_RIGHTS) {
      file = descriptor{load<int>(reinterpret_cast<const std::byte*>(CMSG_DATA(passed)))};
    }
    return size;
  }

  iovec vector;
  // CMSG_LEN, since the padding in CMSG_SPACE would have room for a second descriptor.
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &vector, 1, control.data(), CMSG_LEN(sizeof(int)), 0};
};

} // namespace

result<rendezvous_ticket> new_ticket() {
  auto ticket = rendezvous_ticket{};
  if (::getentropy(&ticket, sizeof ticket) != 0) {
    return fail_system(errc::system_error, "getentropy", errno);
  }
  return ticket;
}

result<descriptor> listen_at(const rendezvous_ticket& ticket) {
  auto socket = open_socket(ticket, ::bind);
  if (socket && ::listen(socket->get(), max_callers) != 0) {
    return fail_system(errc::system_error, "listening on a Unix socket", errno);
  }
  return socket;
}

result<descriptor> call_at(const rendezvous_ticket& ticket) {
  return open_socket(ticket, ::connect);
}

result<> send_memory(const descriptor& socket, const rendezvous_ticket& ticket,
                     const descriptor& file) {
  auto token = ticket.token;
  if (!descriptor_message{std::as_writable_bytes(std::span{token})}.send(socket, file)) {
    return fail_system(errc::link_lost, "passing a memfd", errno);
  }
  return {};
}

result<descriptor> receive_memory(const descriptor& socket, const rendezvous_ticket& ticket) {
  auto token = secret{};
  auto file = descriptor{};
  auto letter = descriptor_message{std::as_writable_bytes(std::span{token})};
  const auto size = letter.receive(socket, file);
  if (size > 0 && !file && (letter.header.msg_flags & MSG_CTRUNC) != 0) {
    return fail_system(errc::system_error, "receiving the peer's memfd", EMFILE);
  }
  if (!file || size != sizeof token || !same_secret(token, ticket.token)) {
    return fail(errc::link_lost, "the peer's shared memory did not arrive");
  }
  return file;
}

result<caller> accept_caller(const descriptor& listening, const rendezvous_ticket& ticket) {
  for (int tried = 0; tried <= max_callers; ++tried) {
    auto socket = descriptor::open(::accept4, listening.get(), nullptr, nullptr,
                                   SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (!socket) {
      return fail_system(errc::link_lost, "accepting the peer on a Unix socket", errno);
    }
    auto file = receive_memory(socket, ticket);
    if (file || is_exhaustion(file.error())) {
      return file.map([&](descriptor& got) { return caller{std::move(socket), std::move(got)}; });
    }
  }
  return fail(errc::link_lost, "strangers crowded the peer out of the Unix socket");
}

bool pass_file(const descriptor& socket, const descriptor& file) {
  auto ring = std::array<std::byte, 1>{};
  return descriptor_message{ring}.send(socket, file);
}

result<rings> read_rings(const descriptor& socket) {
  auto bytes = std::array<std::byte, 64>{};
  auto letter = descriptor_message{bytes};
  auto heard = rings{};
  const auto size = letter.receive(socket, heard.file);
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
    return fail(errc::link_lost, "the peer closed the shared-memory link");
  }
  if (size > 0 && (letter.header.msg_flags & MSG_CTRUNC) != 0) {
    return fail(errc::transport_unavailable,
                "no descriptor was left for the peer's memfd; raise `ulimit -n`");
  }
  heard.any = size > 0;
  return heard;
}

} // namespace weft::detail
