#include "transport/tcp/socket_network.hpp"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/descriptor.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "transport/tcp/local_presence.hpp"
#include "transport/tcp/resolver.hpp"

namespace weft::detail {
namespace {

void enable(const descriptor& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof on);
}

address name_of(const descriptor& socket, decltype(::getsockname)& query) {
  auto name = socket_address{};
  return query(socket.get(), name.get(), &name.size) == 0 ? name.numeric() : address{};
}

bool set_congestion_control(const descriptor& socket, std::string_view name) {
  return ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(),
                      static_cast<socklen_t>(name.size())) == 0;
}

failure dial_failure(int number) {
  auto why = fail_system(errc::unreachable, "TCP", number);
  return number == ECONNREFUSED
             ? failure{error{errc::unreachable, why.value().message(), errc::refused}}
             : why;
}

/// The argument of a call that reads or writes several parts.
template <class Bytes>
class io_vectors {
public:
  // NOLINTNEXTLINE(*-member-init): only the vectors that are filled are read.
  explicit io_vectors(std::span<const Bytes> parts) {
    header_.msg_iov = vectors_.data();
    for (const auto& part : parts) {
      vectors_.at(header_.msg_iovlen++) = {const_cast<std::byte*>(part.data()), part.size()};
    }
  }

  [[nodiscard]] msghdr* get() noexcept { return &header_; }

private:
  msghdr header_{};
  std::array<iovec, stream::max_parts> vectors_;
};

class socket_stream final : public stream {
public:
  explicit socket_stream(descriptor socket) : socket_{std::move(socket)} {
    enable(socket_, IPPROTO_TCP, TCP_NODELAY); // Batches are made above, where their end is known.
  }

  [[nodiscard]] io_handle handle() const noexcept override { return io_handle{socket_.get()}; }

  result<std::size_t> read(std::span<const mutable_bytes> parts) override {
    const auto size = parts.size() == 1 ? ::recv(socket_.get(), parts[0].data(), parts[0].size(), 0)
                                        : ::recvmsg(socket_.get(), io_vectors{parts}.get(), 0);
    if (size == 0) {
      return fail(errc::link_lost, "the peer closed the connection");
    }
    return outcome(size);
  }

  result<std::size_t> write(std::span<const const_bytes> parts) override {
    return outcome(parts.size() == 1
                       ? ::send(socket_.get(), parts[0].data(), parts[0].size(), MSG_NOSIGNAL)
                       : ::sendmsg(socket_.get(), io_vectors{parts}.get(), MSG_NOSIGNAL));
  }

  [[nodiscard]] result<bool> is_connected() const override {
    if (!is_ready_for(POLLOUT)) {
      return false;
    }
    int number = 0;
    auto size = socklen_t{sizeof number};
    ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &number, &size);
    return number == 0 ? result<bool>{true} : dial_failure(number);
  }

  [[nodiscard]] bool has_hung_up() const noexcept override { return is_ready_for(POLLRDHUP); }

  [[nodiscard]] std::size_t backlog_bytes() const noexcept override {
    int size = 0;
    ::ioctl(socket_.get(), SIOCOUTQ, &size);
    return static_cast<std::size_t>(size);
  }

  [[nodiscard]] duration round_trip() const override {
    auto info = tcp_info{};
    auto size = socklen_t{sizeof info};
    ::getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
    return std::chrono::microseconds{std::min(info.tcpi_min_rtt, info.tcpi_rtt)};
  }

  void use_congestion_control(std::string_view name) override {
    set_congestion_control(socket_, name); // If it has been unloaded since, the default will do.
  }

  [[nodiscard]] address local() const override { return name_of(socket_, ::getsockname); }
  [[nodiscard]] address remote() const override { return name_of(socket_, ::getpeername); }

private:
  /// An error counts too.
  [[nodiscard]] bool is_ready_for(short events) const noexcept {
    auto wanted = pollfd{socket_.get(), events, 0};
    return ::poll(&wanted, 1, 0) > 0;
  }

  static result<std::size_t> outcome(ssize_t size) {
    if (size >= 0 || errno == EAGAIN || errno == EINTR) {
      return static_cast<std::size_t>(std::max<ssize_t>(size, 0));
    }
    return fail_system(errc::link_lost, "TCP", errno);
  }

  descriptor socket_;
};

class socket_listener final : public listener {
public:
  explicit socket_listener(descriptor socket) noexcept : socket_{std::move(socket)} {}

  [[nodiscard]] io_handle handle() const noexcept override { return io_handle{socket_.get()}; }
  [[nodiscard]] address bound() const override { return name_of(socket_, ::getsockname); }

  result<std::unique_ptr<stream>> accept() override {
    auto socket =
        descriptor::open(::accept4, socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket) {
      return std::make_unique<socket_stream>(std::move(socket));
    }
    // EINVAL follows stop().
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED || errno == EINVAL) {
      return nullptr;
    }
    return fail_system(errc::system_error, "accept", errno);
  }

  void stop() noexcept override { ::shutdown(socket_.get(), SHUT_RDWR); }

private:
  descriptor socket_;
};

descriptor open_socket(const socket_address& where) {
  auto socket = descriptor::open(::socket, where.storage.ss_family,
                                 SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (socket) {
    // On diallers too: one that happens to get a restarting server's port must not keep it out.
    enable(socket, SOL_SOCKET, SO_REUSEADDR);
  }
  return socket;
}

failure listen_failure(const address& where, int number) {
  const auto what = "cannot listen on " + to_string(where);
  switch (number) {
    case EADDRINUSE:
      return fail(errc::address_in_use,
                  what + ": the port is already in use; stop what holds it, or pick another");
    case EADDRNOTAVAIL:
      return fail(errc::invalid_address, what + ": it is not an address of this machine");
    default: return fail_system(errc::system_error, what, number);
  }
}

class socket_network final : public network {
public:
  resolution resolve(const address& where) override { return resolve_name(where); }

  void resolve_later(const address& where, bool stalled_before,
                     std::function<void(resolution)> done) override {
    resolver_.resolve(where, stalled_before, std::move(done));
  }

  result<std::unique_ptr<listener>> listen(const address& numeric) override {
    auto where = socket_address::of(numeric);
    if (!where) {
      return failure{where.error()};
    }
    auto socket = open_socket(*where);
    if (!socket || ::bind(socket.get(), where->get(), where->size) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0) {
      return listen_failure(numeric, errno);
    }
    return std::make_unique<socket_listener>(std::move(socket));
  }

  result<> check_congestion_control(std::string_view name) override {
    const auto socket = descriptor::open(::socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (socket && set_congestion_control(socket, name)) {
      return {};
    }
    if (errno != ENOENT && errno != EPERM) {
      return fail_system(errc::system_error, "trying TCP's congestion control", errno);
    }
    const auto* const list = errno == ENOENT ? "available" : "allowed";
    return fail(errc::invalid_argument,
                fmt::format("the option congestion_control must be in the sysctl "
                            "net.ipv4.tcp_{}_congestion_control, and '{}' is not",
                            list, escaped(name)));
  }

  std::unique_ptr<presence> announce(std::uint64_t incarnation) override {
    return make_local_presence(incarnation);
  }

  result<std::unique_ptr<stream>> dial(const address& numeric) override {
    auto where = socket_address::of(numeric);
    if (!where) {
      return failure{where.error()};
    }
    auto socket = open_socket(*where);
    if (!socket ||
        (::connect(socket.get(), where->get(), where->size) != 0 && errno != EINPROGRESS)) {
      return dial_failure(errno);
    }
    return std::make_unique<socket_stream>(std::move(socket));
  }

private:
  resolver resolver_;
};

} // namespace

std::unique_ptr<network> make_socket_network() {
  return std::make_unique<socket_network>();
}

} // namespace weft::detail
