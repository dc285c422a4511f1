#include "stress/proxy.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>

namespace weft::test {
namespace {

constexpr auto header_bytes = std::size_t{8};

sockaddr_in loopback(std::uint16_t port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

sockaddr* generic(sockaddr_in& where) {
  return reinterpret_cast<sockaddr*>(&where); // NOLINT(*-reinterpret-cast): as sockets require.
}

descriptor open_socket() {
  return descriptor{checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")};
}

/// If the server has gone, the socket just fails at its first use, as one that was reset would.
descriptor dial(std::uint16_t port) {
  auto dialled = open_socket();
  auto where = loopback(port);
  std::ignore = connect(dialled.get(), generic(where), sizeof where);
  return dialled;
}

template <class Field>
Field field_at(std::span<const std::byte> header, std::size_t offset) {
  auto value = Field{};
  std::memcpy(&value, &header[offset], sizeof value);
  return value;
}

/// One direction of a connection.
class lane {
public:
  lane(int from, int to, std::optional<fault> planned, bool records, watched<proxy::record> seen)
      : from_{from}, to_{to}, planned_{planned}, records_{records}, seen_{std::move(seen)} {}

  [[nodiscard]] pollfd interest() const {
    if (cleared_ > 0) {
      return {to_, POLLOUT, 0};
    }
    return {held_ || ended_ ? -1 : from_, POLLIN, 0};
  }

  [[nodiscard]] bool is_cut() const { return cut_ && cleared_ == 0; }
  [[nodiscard]] bool has_ended() const { return ended_; }
  void release() { held_ = false; }

  void advance() {
    if (cleared_ == 0 && !held_ && !ended_) {
      receive();
    }
    while (!held_ && !cut_ && clear_next()) {
    }
    if (cleared_ > 0) {
      pass_on();
    }
  }

private:
  void receive() {
    auto block = std::array<std::byte, 64 * kib>{};
    const auto count = recv(from_, block.data(), block.size(), MSG_DONTWAIT);
    if (count > 0) {
      buffer_.insert(buffer_.end(), block.begin(), block.begin() + count);
    } else if ((count == 0 || errno != EAGAIN) && buffer_.size() < header_bytes) {
      ended_ = true;
      shutdown(to_, SHUT_WR);
    }
  }

  void pass_on() {
    const auto count = ::send(to_, buffer_.data(), cleared_, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) {
      return;
    }
    const auto gone = count < 0 ? cleared_ : static_cast<std::size_t>(count);
    buffer_.erase(buffer_.begin(), buffer_.begin() + static_cast<std::ptrdiff_t>(gone));
    cleared_ -= gone;
  }

  /// Lets the next run of bytes through, unless the fault is due. False if more input is needed.
  bool clear_next() {
    const auto waiting = std::span{buffer_}.subspan(cleared_);
    if (unit_left_ == 0) {
      if (waiting.size() < header_bytes) {
        return false;
      }
      begin_unit(waiting.first(header_bytes));
      return true;
    }
    auto count = std::min(unit_left_, waiting.size());
    if (planned_ && planned_->counting == measure::bytes) {
      count = std::min(count, planned_->after - bytes_);
    }
    if (records_ && in_handshake_) {
      seen_.with([&](proxy::record& all) {
        std::ranges::copy(waiting.first(count), std::back_inserter(all.first_request));
      });
    }
    cleared_ += count;
    unit_left_ -= count;
    bytes_ += count;
    fire_if_due(measure::bytes, bytes_, {});
    return count > 0;
  }

  void begin_unit(std::span<std::byte> header) {
    in_handshake_ = std::memcmp(header.data(), "weft", 4) == 0;
    if (in_handshake_) {
      unit_left_ = header_bytes + field_at<std::uint16_t>(header, 6);
      fire_if_due(measure::handshake_messages, handshake_messages_++, header);
    } else {
      unit_left_ = header_bytes + (std::size_t{field_at<std::uint32_t>(header, 4)} + 7) / 8 * 8;
      fire_if_due(measure::frames, frames_++, header);
    }
  }

  void fire_if_due(measure counting, std::size_t passed, std::span<std::byte> header) {
    if (!planned_ || planned_->counting != counting || planned_->after != passed) {
      return;
    }
    switch (planned_->what) {
      case mishap::cut: cut_ = true; break;
      case mishap::hold: held_ = true; break;
      case mishap::unknown_type: header.front() = std::byte{0xff}; break;
      case mishap::huge_size: header.back() = std::byte{0xff}; break;
    }
    planned_.reset();
    seen_.with([](proxy::record& all) { ++all.faults_fired; });
  }

  int from_;
  int to_;
  std::optional<fault> planned_;
  bool records_;
  watched<proxy::record> seen_;

  byte_vector buffer_;
  std::size_t cleared_ = 0;   ///< So much of the buffer's front may be passed on.
  std::size_t unit_left_ = 0; ///< Of the current handshake message or frame.
  std::size_t handshake_messages_ = 0;
  std::size_t frames_ = 0;
  std::size_t bytes_ = 0;
  bool in_handshake_ = true;
  bool held_ = false;
  bool cut_ = false;
  bool ended_ = false;
};

std::optional<fault> if_heading(heading way, const std::optional<fault>& planned) {
  return planned && planned->way == way ? planned : std::nullopt;
}

class connection {
public:
  connection(descriptor client, descriptor server, const std::optional<fault>& planned, bool first,
             const watched<proxy::record>& seen)
      : client_{std::move(client)},
        server_{std::move(server)},
        lanes_{
            {{client_.get(), server_.get(), if_heading(heading::to_server, planned), first, seen},
             {server_.get(), client_.get(), if_heading(heading::to_client, planned), false,
              seen}}} {
    set_on_both(IPPROTO_TCP, TCP_NODELAY, 1);
  }

  void add_interests(std::vector<pollfd>& interests) const {
    std::ranges::transform(lanes_, std::back_inserter(interests), &lane::interest);
  }

  /// True when it is over.
  bool advance(bool release) {
    for (auto& one : lanes_) {
      if (release) {
        one.release();
      }
      one.advance();
    }
    if (std::ranges::any_of(lanes_, &lane::is_cut)) {
      set_on_both(SOL_SOCKET, SO_LINGER, linger{1, 0});
      return true;
    }
    return std::ranges::all_of(lanes_, &lane::has_ended);
  }

private:
  template <class Value>
  void set_on_both(int level, int name, Value value) const {
    setsockopt(client_.get(), level, name, &value, sizeof value);
    setsockopt(server_.get(), level, name, &value, sizeof value);
  }

  descriptor client_;
  descriptor server_;
  std::array<lane, 2> lanes_;
};

} // namespace

proxy::proxy(const std::string& server_address, fault_plan plan)
    : server_port_{must(address::parse(server_address)).port},
      plan_{std::move(plan)},
      listener_{open_socket()},
      signal_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")} {
  auto where = loopback(0);
  auto size = socklen_t{sizeof where};
  checked(bind(listener_.get(), generic(where), size), "bind");
  checked(listen(listener_.get(), SOMAXCONN), "listen");
  checked(getsockname(listener_.get(), generic(where), &size), "getsockname");
  address_ = "127.0.0.1:" + std::to_string(ntohs(where.sin_port));
  thread_ = std::jthread{[this](const std::stop_token& stop) { relay(stop); }};
}

proxy::~proxy() {
  thread_.request_stop();
  release();
}

void proxy::release() const {
  eventfd_write(signal_.get(), 1);
}

void proxy::repeat_first_request() const {
  const auto request = seen_.get().first_request;
  const auto again = dial(server_port_);
  checked(send(again.get(), request.data(), request.size(), MSG_NOSIGNAL), "send");
  eventually([&] {
    auto answer = std::array<std::byte, 4 * kib>{};
    const auto count = recv(again.get(), answer.data(), answer.size(), MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno != EAGAIN);
  });
}

void proxy::relay(const std::stop_token& stop) {
  auto connections = std::list<connection>{};
  for (auto count = std::size_t{0}; !stop.stop_requested();) {
    auto interests = std::vector<pollfd>{{listener_.get(), POLLIN, 0}, {signal_.get(), POLLIN, 0}};
    for (const auto& one : connections) {
      one.add_interests(interests);
    }
    poll(interests.data(), interests.size(), -1);

    if (interests[0].revents != 0) {
      auto client = descriptor{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
      seen_.with([](record& all) { all.accepted.push_back(std::chrono::steady_clock::now()); });
      connections.emplace_back(std::move(client), dial(server_port_), plan_(count), count == 0,
                               seen_);
      ++count;
    }
    auto signals = eventfd_t{0};
    const auto released = interests[1].revents != 0 && eventfd_read(signal_.get(), &signals) == 0;
    const auto ended = connections.remove_if([=](auto& one) { return one.advance(released); });
    seen_.with([=](record& all) { all.ended += ended; });
  }
}

proxy::fault_plan only_first(fault planned) {
  return [planned](std::size_t earlier) {
    return earlier == 0 ? std::optional{planned} : std::nullopt;
  };
}

} // namespace weft::test
