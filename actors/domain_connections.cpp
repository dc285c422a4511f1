// How a domain listens, dials and admits its peers.

#include <fmt/core.h>

#include "actors/domain_state.hpp"
#include "actors/endpoint/endpoint_actor.hpp"
#include "actors/endpoint/endpoint_state.hpp"
#include "base/address.hpp"

namespace weft::detail {

handshake::hello domain_state::hello() const {
  const auto wanted = node_->options.encrypt;
  const auto over_tcp = wanted != encryption::none ? handshake::bit_of(transport::tcp) : 0;
  const auto over_rdma = wanted == encryption::all ? handshake::bit_of(transport::verbs) |
                                                         handshake::bit_of(transport::ud)
                                                   : 0;
  return {.incarnation = node_->incarnation,
          .name = node_->options.name,
          .domain = options_.name,
          .encrypted = over_tcp | over_rdma};
}

result<> domain_state::check_encryption() const {
  if (node_->options.encrypt == encryption::all && !proof_->current()) {
    return fail(errc::invalid_argument,
                "encrypting every link needs a key or a certificate; set key_file (--key-file)");
  }
  return {};
}

result<> domain_state::reload_credentials(const std::optional<std::string>& auth_key) const {
  auto reloaded = proof_->reload(auth_key);
  node_->log.write(reloaded ? log_level::info : log_level::error, [&] {
    return reloaded ? "reloaded the credentials"
                    : "kept the old credentials: " + reloaded.error().message();
  });
  return reloaded;
}

std::vector<endpoint_info> domain_state::peers() const {
  auto found = std::vector<endpoint_info>{};
  for (const auto& each : node_->endpoints.all()) {
    if (&each->home() == this) {
      found.push_back(each->info());
    }
  }
  return found;
}

result<address> domain_state::listen(std::string_view where) {
  if (const auto possible = check_encryption(); !possible) {
    return failure{possible.error()};
  }
  const auto numeric = address::parse(where).and_then(
      [&](const address& named) { return node_->world->net().resolve(named); });
  if (!numeric) {
    return fail(errc::invalid_address, numeric.error().message());
  }
  auto socket = result<std::unique_ptr<listener>>{};
  for (const auto& candidate : *numeric) {
    if (!is_loopback(candidate) && !proof_->current() && !node_->options.allow_unauthenticated) {
      return fail(
          errc::invalid_argument,
          fmt::format("listening on {} without a key would let in anyone who can reach it; make "
                      "one with `weft keygen` and set key_file (--key-file), listen on loopback, "
                      "or set allow_unauthenticated (--allow-unauthenticated)",
                      to_string(candidate)));
    }
    socket = node_->world->net().listen(candidate);
    // A name may have an address in a family that this machine lacks. A busy port is final.
    if (socket || socket.error().code() == errc::address_in_use) {
      break;
    }
  }
  if (!socket) {
    return failure{socket.error()};
  }
  const auto bound = (*socket)->bound();
  return node_->endpoints
      .while_open([&] {
        return use().map([&](const auto& /*meanwhile*/) {
          node_->listeners.add({std::move(*socket), shared_from_this()});
        });
      })
      .map([&] { return address{bound}; });
}

std::size_t domain_state::next_shard() noexcept {
  return node_->endpoints_spread++ % shards_.size();
}

result<std::size_t> domain_state::shard_for(const connect_options& options) {
  if (!options.nic) {
    const auto index = options.shard ? *options.shard : next_shard();
    return node_->check_shard(index).map([&] { return index; });
  }
  const auto index = options.nic.info().shard;
  if (use().value_or(nullptr) != nic_allocation::of(options.nic)->domain_use() ||
      options.shard.value_or(index) != index) {
    return fail(errc::invalid_argument, "the NIC belongs to another domain or another shard");
  }
  return index;
}

result<endpoint> domain_state::connect(std::string_view where, const connect_options& options) {
  const auto target = check_encryption().and_then([&] { return address::parse(where); });
  if (!target) {
    return failure{target.error()};
  }
  if (target->port == 0) {
    return fail(errc::invalid_address, "cannot dial " + to_string(*target) + ": port 0 is no port");
  }
  if (options.channel.size() > max_name_bytes) {
    return fail(errc::invalid_argument, "a channel's name is at most 255 bytes long");
  }
  const auto shard = shard_for(options);
  if (!shard) {
    return failure{shard.error()};
  }
  const auto state = endpoint_state::dialled(shared_from_this(), *shard, *target, options);
  auto handle = state->handle();
  return start_endpoint(state).map([&] { return std::move(handle); });
}

result<> domain_state::admit(incoming_connection& incoming) {
  auto started = result<>{};
  const auto found = connections_.admit(incoming.peer, incoming.wish, [&](const binding& place) {
    auto state = endpoint_state::accepted(shared_from_this(), next_shard(), place, incoming);
    started = start_endpoint(state);
    return started ? state : nullptr;
  });
  if (found) {
    (*found)->offer_connection(std::move(incoming));
    return {};
  }
  if (!started) {
    node_->metrics->count_rollback(rollback_step::connection);
  }
  if (!started && started.error().code() == errc::limit_reached) {
    incoming.channel.refuse(handshake::reason::full, node_->options.max_endpoints);
  } else {
    incoming.channel.refuse(found.error().why, found.error().hint);
  }
  return started.and_then(
      [] { return result<>{fail(errc::session_reset, "its session is over")}; });
}

} // namespace weft::detail
