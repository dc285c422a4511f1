#include "runtime/connections/connections.hpp"

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "base/address.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {

namespace {

// Connections that may wait for an endpoint's actor.
constexpr std::size_t max_offered_connections = 4;

result<> check_encryption(const domain_state& domain) {
  if (domain.node().options.encrypt == encryption::all && !domain.credentials().current()) {
    return fail(errc::invalid_argument,
                "encrypting every link needs a key or a certificate; set key_file (--key-file)");
  }
  return {};
}

std::size_t next_shard(node_context& node) noexcept {
  return node.endpoints_spread++ % node.shards.size();
}

result<std::size_t> shard_for(domain_state& domain, const connect_options& options) {
  if (!options.nic) {
    const auto index = options.shard ? *options.shard : next_shard(domain.node());
    return domain.node().check_shard(index).map([&] { return index; });
  }
  const auto index = options.nic.info().shard;
  if (domain.use().value_or(nullptr) != nic_allocation::of(options.nic)->domain_use() ||
      options.shard.value_or(index) != index) {
    return fail(errc::invalid_argument, "the NIC belongs to another domain or another shard");
  }
  return index;
}

std::shared_ptr<endpoint_state> make_endpoint(domain_state& domain, endpoint_info info,
                                              std::optional<dial_target> target) {
  const auto shard = info.shard;
  info.authenticated = domain.credentials().current() != nullptr;
  auto state = make_process_owned<endpoint_state>(domain.shared_from_this(), domain.node(), shard,
                                                  std::move(info), std::move(target));
  state->bound().copy_from(domain.bound());
  state->attach_session(std::make_shared<session_state>(*state));
  return state;
}

/// Registers the endpoint, and has a supervisor run its actor. Fails if the runtime is shutting
/// down.
result<> start_endpoint(const std::shared_ptr<endpoint_state>& state) {
  auto& node = state->node();
  return state->owned().nics.begin(state->domain()).and_then([&] {
    return node.endpoints.admit(state->serial(), state, [&] { node.actors->launch(state); });
  });
}

} // namespace

result<address> listen(domain_state& domain, std::string_view where) {
  auto& node = domain.node();
  if (const auto possible = check_encryption(domain); !possible) {
    return failure{possible.error()};
  }
  const auto numeric = address::parse(where).and_then(
      [&](const address& named) { return node.environment->net().resolve(named); });
  if (!numeric) {
    return fail(errc::invalid_address, numeric.error().message());
  }
  auto socket = result<std::unique_ptr<listener>>{};
  for (const auto& candidate : *numeric) {
    if (!is_loopback(candidate) && !domain.credentials().current() &&
        !node.options.allow_unauthenticated) {
      return fail(
          errc::invalid_argument,
          fmt::format("listening on {} without a key would let in anyone who can reach it; make "
                      "one with `weft keygen` and set key_file (--key-file), listen on loopback, "
                      "or set allow_unauthenticated (--allow-unauthenticated)",
                      to_string(candidate)));
    }
    socket = node.environment->net().listen(candidate);
    // A name may have an address in a family that this machine lacks. A busy port is final.
    if (socket || socket.error().code() == errc::address_in_use) {
      break;
    }
  }
  if (!socket) {
    return failure{socket.error()};
  }
  const auto bound = (*socket)->bound();
  const auto add = [&](const auto& /*meanwhile*/) {
    node.listeners.add({std::move(*socket), domain.shared_from_this()});
  };
  return node.endpoints.while_open([&] { return domain.use().map(add); }).map([&] {
    return address{bound};
  });
}

result<endpoint> connect(domain_state& domain, std::string_view where,
                         const connect_options& options) {
  const auto parsed = check_encryption(domain).and_then([&] { return address::parse(where); });
  if (!parsed) {
    return failure{parsed.error()};
  }
  if (parsed->port == 0) {
    return fail(errc::invalid_address, "cannot dial " + to_string(*parsed) + ": port 0 is no port");
  }
  if (options.channel.size() > max_name_bytes) {
    return fail(errc::invalid_argument, "a channel's name is at most 255 bytes long");
  }
  const auto shard = shard_for(domain, options);
  if (!shard) {
    return failure{shard.error()};
  }
  auto target = dial_target{*parsed, options};
  target.options.nic = {};
  const auto state =
      make_endpoint(domain, {.peer_address = *parsed, .channel = options.channel, .shard = *shard},
                    std::move(target));
  if (const auto set = state->timeouts.set(options.timeouts); !set) {
    return failure{set.error()};
  }
  auto& owned = state->owned();
  owned.approved = true;
  owned.nics.adopt(options.nic);
  if (!options.channel.empty()) {
    owned.place_in_line.emplace(domain.dials(), to_string(*parsed) + ' ' + options.channel,
                                [waiting = state.get()] { waiting->actor().send(dial_allowed{}); });
  }
  auto handle = state->handle();
  return start_endpoint(state).map([&] { return std::move(handle); });
}

result<> admit(domain_state& domain, incoming_connection& incoming) {
  auto& node = domain.node();
  auto started = result<>{};
  const auto found =
      domain.connections().admit(incoming.peer, incoming.request, [&](const connection_slot& slot) {
        auto state = make_endpoint(domain,
                                   {.peer_address = incoming.channel.connection().remote(),
                                    .channel = incoming.request.channel,
                                    .shard = next_shard(node),
                                    .local_address = incoming.channel.connection().local()},
                                   std::nullopt);
        auto& record = state->owned().record();
        record.slot = slot;
        record.protocol = negotiate(domain.hello(), incoming.peer);
        record.peer_secret = incoming.request.session_secret;
        state->owned().note_peer(incoming.peer);
        started = start_endpoint(state);
        return started ? state : nullptr;
      });
  if (found) {
    auto& actor = std::static_pointer_cast<endpoint_state>(*found)->actor();
    if (actor.count_untaken<connection_offered>() >= max_offered_connections) {
      return fail(errc::link_lost, "its endpoint has yet to answer earlier dials");
    }
    actor.send(connection_offered{std::make_shared<incoming_connection>(std::move(incoming))});
    return {};
  }
  if (!started) {
    node.metrics->count_rollback(rollback_step::connection);
  }
  if (!started && started.error().code() == errc::limit_reached) {
    incoming.channel.refuse(handshake::reason::full, node.options.max_endpoints);
  } else {
    incoming.channel.refuse(found.error().why, found.error().hint);
  }
  return started.and_then(
      [] { return result<>{fail(errc::session_reset, "its session is over")}; });
}

} // namespace weft::detail
