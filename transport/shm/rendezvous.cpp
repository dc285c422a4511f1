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

  auto socket = descriptor{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (socket && attach(socket.get(), reinterpret_cast<const sockaddr*>(&name), size) == 0) {
    return socket;
  }
  if (errno == ECONNREFUSED) {
    return fail(errc::unreachable, "the two are not on one host and in one network namespace");
  }
  return fail_system(errc::system_error, "a Unix socket", errno);
}

/// A token, with room for one descriptor.
struct envelope {
  explicit envelope(const secret& value) : token{value} {}
  envelope(const envelope&) = delete;
  envelope& operator=(const envelope&) = delete;
  ~envelope() = default;

  secret token;
  iovec vector{token.data(), sizeof token};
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
  auto letter = envelope{ticket.token};
  auto* rights = CMSG_FIRSTHDR(&letter.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  store(reinterpret_cast<std::byte*>(CMSG_DATA(rights)), file.get());
  if (::sendmsg(socket.get(), &letter.header, MSG_NOSIGNAL) != sizeof letter.token) {
    return fail_system(errc::link_lost, "passing a memfd", errno);
  }
  return {};
}

result<descriptor> receive_memory(const descriptor& socket, const rendezvous_ticket& ticket) {
  auto letter = envelope{{}};
  const auto size = ::recvmsg(socket.get(), &letter.header, MSG_CMSG_CLOEXEC);
  const auto* rights = size > 0 ? CMSG_FIRSTHDR(&letter.header) : nullptr;
  auto file = descriptor{};
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    file = descriptor{load<int>(reinterpret_cast<const std::byte*>(CMSG_DATA(rights)))};
  }
  if (!file || size != sizeof letter.token || letter.token != ticket.token) {
    return fail(errc::link_lost, "the peer's shared memory did not arrive");
  }
  return file;
}

result<caller> accept_caller(const descriptor& listening, const rendezvous_ticket& ticket) {
  for (int tried = 0; tried <= max_callers; ++tried) {
    auto socket =
        descriptor{::accept4(listening.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket) {
      return fail_system(errc::link_lost, "accepting the peer on a Unix socket", errno);
    }
    if (auto file = receive_memory(socket, ticket)) {
      return caller{std::move(socket), std::move(*file)};
    }
  }
  return fail(errc::link_lost, "strangers crowded the peer out of the Unix socket");
}

} // namespace weft::detail
