#pragma once

#include <poll.h>
#include <sys/socket.h>

#include "support/node.hpp"
#include "transport/control_channel.hpp"
#include "transport/tcp/socket_network.hpp"
#include "transport/tls/credentials.hpp"

namespace weft::test {

/// Says whatever a test likes in a handshake with one of its own nodes.
class raw_peer {
public:
  explicit raw_peer(const std::string& to, const domain_options& proof = {})
      : channel_{must(network().dial(must(address::parse(to)))), detail::role::dialler,
                 must(detail::credentials::load(proof))} {
    const auto reset_at_close = linger{1, 0}; // So that thousands of them do not use up the ports.
    ::setsockopt(socket(), SOL_SOCKET, SO_LINGER, &reset_at_close, sizeof reset_at_close);
    await(POLLOUT);
  }

  void tell(const detail::handshake::message& said) { must(channel_.send(said)); }

  result<detail::handshake::message> hear() {
    while (true) {
      await(POLLIN);
      if (auto heard = channel_.receive(); !heard || *heard) {
        return heard.map([](auto& whole) { return *whole; });
      }
    }
  }

  template <class Answer>
  Answer ask(const detail::handshake::message& said) {
    tell(said);
    return std::get<Answer>(must(hear()));
  }

private:
  static detail::network& network() {
    static const auto sockets = detail::make_socket_network();
    return *sockets;
  }

  [[nodiscard]] int socket() const { return static_cast<int>(channel_.connection().handle()); }

  void await(short events) const {
    auto ready = pollfd{socket(), events, 0};
    if (::poll(&ready, 1, static_cast<int>(patience() / std::chrono::milliseconds{1})) == 0) {
      fail("the node does not answer");
    }
  }

  detail::control_channel channel_;
};

/// Why a new endpoint from `client` closes without ever having had a link.
inline error refusal_of(const node& client, const std::string& to,
                        const connect_options& options = {}) {
  const auto peer = must(client->connect(to, options));
  auto cause = client.await(event_kind::closed, 1, peer).cause;
  if (client.count(event_kind::connected, peer) != 0) {
    fail("it had a link");
  }
  return cause;
}

/// Has the link replaced, and a message cross the new one.
inline void relink(const node& client, const endpoint& peer) {
  const auto before = client.count(event_kind::resumed, peer);
  peer.drop_link();
  client.await(event_kind::resumed, before + 1, peer);
  if (deliver(peer, spare_id, {}).code() != errc::no_handler) {
    fail("the new link does not work");
  }
}

} // namespace weft::test
