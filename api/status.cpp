// Asks a node for its status, in the calling thread.

#include <poll.h>

#include "base/exhaustion.hpp"
#include "runtime/node/options_check.hpp"
#include "transport/address_race.hpp"
#include "transport/control_channel.hpp"
#include "transport/environment.hpp"
#include "transport/protocol/status_pages.hpp"
#include "transport/tls/credentials.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::size_t max_status_bytes = std::size_t{256} << 20U;

class status_client {
public:
  status_client(control_channel channel, time_point deadline) noexcept
      : channel_{std::move(channel)}, deadline_{deadline} {}

  [[nodiscard]] result<> greet() {
    return await(POLLOUT).and_then([&] { return channel_.send(handshake::hello{}); });
  }

  [[nodiscard]] result<node_status> read_status() {
    const auto peer = receive<handshake::hello>();
    auto packed = std::string{};
    for (auto page = peer.map([](const auto& /*greeted*/) { return handshake::page{}; });
         packed.size() <= max_status_bytes;
         page = channel_.send(handshake::inquiry{}).and_then([&] {
           return receive<handshake::page>();
         })) {
      if (!page) {
        return failure{page.error()};
      }
      packed += page->bytes;
      if (page->last) {
        return unpack_status(*peer, packed);
      }
    }
    return fail(errc::limit_reached, "the node's status is over 256 MiB long");
  }

private:
  [[nodiscard]] result<> await(short events) const {
    auto ready = pollfd{static_cast<int>(channel_.connection().handle()), events, 0};
    for (auto now = std::chrono::steady_clock::now(); now < deadline_;
         now = std::chrono::steady_clock::now()) {
      const auto left = std::min<duration>(deadline_ - now, std::chrono::minutes{1});
      if (::poll(&ready, 1, 1 + static_cast<int>(left / std::chrono::milliseconds{1})) > 0) {
        return {};
      }
    }
    return fail(errc::timed_out, "the node did not answer in time");
  }

  template <class Message>
  [[nodiscard]] result<Message> receive() {
    while (true) {
      auto next = await(POLLIN).and_then([&] { return channel_.receive(); });
      if (!next) {
        return failure{next.error()};
      }
      if (!*next) {
        continue;
      }
      if (auto* wanted = std::get_if<Message>(&**next)) {
        return std::move(*wanted);
      }
      const auto* refusal = std::get_if<handshake::refusal>(&**next);
      switch (refusal != nullptr ? refusal->why : handshake::reason{}) {
        case handshake::reason::unproven: return failure{handshake::lack_of_credentials()};
        case handshake::reason::by_host:
          return fail(errc::refused, "the node does not give its status: answer_status is off");
        case handshake::reason::full:
          return fail(errc::limit_reached,
                      "too many are asking the node for its status; try again");
        default: return fail(errc::protocol_error, "the node answered out of turn");
      }
    }
  }

  control_channel channel_;
  time_point deadline_;
};

result<std::unique_ptr<stream>> connect_to_any(network& net, const std::vector<address>& numeric,
                                               time_point deadline) {
  struct : io_watcher {
    void on_ready() override {}
  } nobody;
  const auto events = make_epoll_reactor();
  if (!events) {
    return failure{events.error()};
  }
  auto race = address_race{net, interleave_families(numeric), **events, nobody};
  for (auto now = (*events)->now(); now < deadline; now = (*events)->now()) {
    auto won = race.advance(now);
    if (!won || *won) {
      return won.map([](auto& first) { return std::move(first->connection); });
    }
    (*events)->set_alarm(std::min(deadline, race.next_dial_at()));
    (*events)->sleep();
    (*events)->dispatch();
  }
  return fail(errc::timed_out, "the node did not answer in time");
}

result<node_status> query(const address& where, const runtime_options& options) {
  const auto own_credentials = credentials::load(options.domain);
  const auto machine = make_system_environment();
  const auto numeric = own_credentials.and_then(
      [&](const auto& /*loaded*/) { return machine->net().resolve(where); });
  if (!numeric) {
    return failure{numeric.error()};
  }
  const auto deadline = after(std::chrono::steady_clock::now(), options.handshake_timeout);
  auto connection = connect_to_any(machine->net(), *numeric, deadline);
  if (!connection) {
    return fail(errc::unreachable,
                "cannot reach " + to_string(where) + ": " + connection.error().message());
  }
  const auto may_fail = fallible_section{}; // The node says how long its status is.
  auto client = status_client{{std::move(*connection), role::dialler, *own_credentials}, deadline};
  return client.greet().and_then([&] { return client.read_status(); });
}

} // namespace
} // namespace detail

std::string_view to_string(actor_status status) noexcept {
  switch (status) {
    case actor_status::waiting: return "waiting";
    case actor_status::starting: return "starting";
    case actor_status::running: return "running";
    case actor_status::stopping: return "stopping";
    case actor_status::stopped: return "stopped";
  }
  return "unknown";
}

std::string_view to_string(endpoint_status status) noexcept {
  switch (status) {
    case endpoint_status::connecting: return "connecting";
    case endpoint_status::connected: return "connected";
    case endpoint_status::degraded: return "degraded";
    case endpoint_status::closed: return "closed";
    case endpoint_status::draining: return "draining";
  }
  return "unknown";
}

result<node_status> query_status(std::string_view where, const runtime_options& options) {
  return detail::set_up([&] {
    return detail::checked(options).and_then([&](const runtime_options& chosen) {
      return address::parse(where).and_then(
          [&](const address& named) { return detail::query(named, chosen); });
    });
  });
}

} // namespace weft
