// A node's status on the wire, and the client that asks for it.
#include "actors/status.hpp"

#include <poll.h>

#include <weft/status.hpp>

#include "actors/domain_state.hpp"
#include "actors/options_check.hpp"
#include "base/text.hpp"
#include "transport/protocol/wire.hpp"
#include "transport/tls/credentials.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::size_t max_error_bytes = 1024;
constexpr std::size_t max_status_bytes = std::size_t{256} << 20U;

/// Each record is packed as a string of its own, so that a later version can add fields to it.
enum class record_type : std::uint8_t { actor = 1, peer = 2 };

struct wire_error {
  explicit wire_error(const error& source = {})
      : code{source.code()},
        cause{source.cause()},
        text{source ? source.message().substr(0, max_error_bytes) : ""} {}

  [[nodiscard]] error unpacked() const {
    return code == errc::none ? error{} : error{code, escaped(text), cause};
  }

  errc code;
  errc cause;
  std::string text;
};

struct actor_record {
  actor_report it{};
  wire_error last{it.last_error};

  void fields(auto& archive) {
    archive(it.path, it.status, it.restarts, last.code, last.cause, last.text);
  }
};

struct peer_record {
  endpoint_info it{};
  wire_error last{it.last_error};

  void fields(auto& archive) {
    archive(it.status, it.peer_name, it.peer_address.host, it.peer_address.port,
            it.peer_incarnation, it.session_id, it.channel, it.connection_id, it.link, it.epoch,
            it.shard, last.code, last.cause, last.text, it.authenticated, it.encrypted, it.fallback,
            it.reconnects, it.send_backlog_bytes, it.receive_backlog_bytes, it.stalled);
  }
};

template <class Record, class Report>
bool take_record(std::string_view packed, std::vector<Report>& reports) {
  auto record = unpack<Record>(packed);
  if (record) {
    record->it.last_error = record->last.unpacked();
    reports.push_back(std::move(record->it));
  }
  return record.has_value();
}

result<node_status> unpack_status(const handshake::hello& peer, std::string_view packed) {
  auto status = node_status{peer.name, peer.domain};
  for (auto reader = wire_reader{packed}; !reader.at_end();) {
    auto type = record_type{};
    auto record = std::string{};
    reader(type, record);
    if (!reader.whole() ||
        (type == record_type::actor && !take_record<actor_record>(record, status.actors)) ||
        (type == record_type::peer && !take_record<peer_record>(record, status.peers))) {
      return fail(errc::protocol_error, "the node's status is malformed");
    }
  }
  return status;
}

/// A handshake in the calling thread.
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

result<node_status> query(const address& where, const runtime_options& options) {
  const auto proof = credentials::load(options.domain);
  const auto world = make_system_environment();
  const auto numeric =
      proof.and_then([&](const auto& /*loaded*/) { return world->net().resolve(where); });
  if (!numeric) {
    return failure{numeric.error()};
  }
  const auto deadline = after(std::chrono::steady_clock::now(), options.handshake_timeout);
  auto greeted = result<>{};
  for (const auto& candidate : *numeric) {
    auto connection = world->net().dial(candidate);
    if (!connection) {
      greeted = failure{connection.error()};
      continue;
    }
    auto client = status_client{{std::move(*connection), role::dialler, *proof}, deadline};
    if (greeted = client.greet(); greeted) {
      return client.read_status();
    }
  }
  return fail(errc::unreachable,
              "cannot reach " + to_string(where) + ": " + greeted.error().message());
}

} // namespace

std::string packed_status(domain_state& listening) {
  auto writer = wire_writer{};
  for (auto& actor : listening.node().tree.report()) {
    writer(record_type::actor, pack(actor_record{std::move(actor)}));
  }
  for (auto& peer : listening.peers()) {
    writer(record_type::peer, pack(peer_record{std::move(peer)}));
  }
  return std::move(writer.bytes);
}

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
  }
  return "unknown";
}

result<node_status> query_status(std::string_view where, const runtime_options& options) {
  return detail::checked(options).and_then([&](const runtime_options& chosen) {
    return address::parse(where).and_then(
        [&](const address& named) { return detail::query(named, chosen); });
  });
}

} // namespace weft
