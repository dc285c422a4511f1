#include "actors/domain_state.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "actors/endpoint/endpoint_actor.hpp"
#include "actors/endpoint/endpoint_state.hpp"

namespace weft::detail {

domain_state::domain_state(std::shared_ptr<node_context> node, std::string name)
    : node_{std::move(node)},
      name_{std::move(name)},
      connections_{node_->incarnation},
      shards_(node_->shards.size()) {}

result<std::shared_ptr<domain_state>> domain_state::open(std::shared_ptr<node_context> node,
                                                         std::string name) {
  auto opened = std::make_shared<domain_state>(std::move(node), std::move(name));
  auto& context = opened->node();
  // Nothing is added to the tree until all that can fail has been done.
  const auto start_nics = [&] {
    for (std::size_t index = 0; index < context.shards.size(); ++index) {
      const auto& shard = context.shards[index];
      for (const auto& allocation : opened->shards_[index].nics) {
        context.tree.add(
            shard.supervisor,
            worker_spec(fmt::format("nic-{}-{}", opened->name_, allocation->source->name()),
                        *context.actors, shard.loop, nic_behaviour(allocation)),
            supervision_tree::place::first); // They start before the endpoints, and stop after.
      }
    }
    return result<>{};
  };
  return opened->open_ports()
      .and_then([&] { return context.endpoints.while_open(start_nics); })
      .map([&] { return opened; });
}

result<> domain_state::open_ports() {
  auto reasons = std::string{};
  for (const auto kind : node_->options.transports) {
    const auto ports = node_->world->open_ports(kind);
    if (!ports) {
      unusable_.emplace(kind, ports.error());
      reasons += fmt::format("{}transport {} cannot be used: {}", reasons.empty() ? "" : ". And ",
                             to_string(kind), ports.error().message());
      continue;
    }
    usable_ |= handshake::bit_of(kind);
    for (auto& shard : shards_) {
      for (const auto& source : *ports) {
        shard.nics.push_back(std::make_shared<nic_allocation>());
        shard.nics.back()->source = source;
      }
    }
  }
  return usable_ != 0 ? result<>{} : fail(errc::transport_unavailable, reasons);
}

handshake::hello domain_state::hello() const {
  return {.incarnation = node_->incarnation, .name = node_->options.name, .domain = name_};
}

result<address> domain_state::listen(std::string_view where) {
  const auto numeric = address::parse(where).and_then(
      [&](const address& named) { return node_->world->net().resolve(named); });
  if (!numeric) {
    return fail(errc::invalid_address, numeric.error().message());
  }
  auto socket = result<std::unique_ptr<listener>>{};
  for (const auto& candidate : *numeric) {
    if (!is_loopback(candidate) && !node_->options.allow_unauthenticated) {
      return fail(errc::invalid_argument,
                  fmt::format("listening on {} would let in anyone who can reach it; listen on "
                              "loopback, or set allow_unauthenticated (--allow-unauthenticated)",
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
        node_->listeners.add({std::move(*socket), shared_from_this()});
        return result<>{};
      })
      .map([&] { return address{bound}; });
}

std::size_t domain_state::next_shard() noexcept {
  return node_->endpoints_spread++ % shards_.size();
}

result<endpoint> domain_state::connect(std::string_view where, const connect_options& options) {
  const auto target = address::parse(where);
  if (!target) {
    return failure{target.error()};
  }
  if (target->port == 0) {
    return fail(errc::invalid_address, "cannot dial " + to_string(*target) + ": port 0 is no port");
  }
  if (options.channel.size() > max_name_bytes) {
    return fail(errc::invalid_argument, "a channel's name is at most 255 bytes long");
  }
  if (options.shard.value_or(0) >= shards_.size()) {
    return fail(errc::invalid_argument, fmt::format("there is no shard {}: the runtime has {}",
                                                    options.shard.value_or(0), shards_.size()));
  }
  const auto state = endpoint_state::dialled(
      shared_from_this(), options.shard ? *options.shard : next_shard(), *target, options);
  auto handle = state->handle();
  return start_endpoint(state).map([&] { return std::move(handle); });
}

bool domain_state::admit(incoming_connection incoming) {
  const auto found =
      connections_.admit(incoming.peer.incarnation, incoming.wish, [&](const binding& place) {
        auto state = endpoint_state::accepted(shared_from_this(), next_shard(), place, incoming);
        return start_endpoint(state) ? state : nullptr;
      });
  if (!found) {
    incoming.channel.refuse(found.error().why, found.error().hint);
    return false;
  }
  (*found)->offer_connection(std::move(incoming));
  return true;
}

void domain_state::change_handlers(const std::function<void(handler_table&)>& change) {
  auto replaced = std::shared_ptr<const handler_table>{}; // Destroyed outside the lock.
  {
    const auto lock = std::scoped_lock{mutex_};
    if (closed_) {
      return;
    }
    auto changed = std::make_shared<handler_table>(*handlers_);
    change(*changed);
    replaced = std::exchange(handlers_, std::move(changed));
    ++version_;
  }
  // So that an idle shard also lets go of what the old handler captured.
  for (std::size_t index = 0; index < shards_.size(); ++index) {
    node_->shards[index].loop->post(
        [self = shared_from_this(), index] { self->refresh(self->shards_[index]); });
  }
}

void domain_state::refresh(shard_view& local) {
  const auto replaced = std::move(local.handlers);
  const auto lock = std::scoped_lock{mutex_};
  local.handlers = handlers_;
  local.version = version_;
}

result<nic_allocation*> domain_state::find_nic(std::size_t shard, transport kind,
                                               const address& local) const {
  const auto reason = unusable_.find(kind);
  auto why = error{errc::unreachable,
                   reason == unusable_.end() ? "it is not allowed" : reason->second.message()};
  for (const auto& allocation : shards_[shard].nics) {
    if (allocation->source->kind() != kind) {
      continue;
    }
    const auto served = allocation->source->serves(local);
    if (served) {
      return allocation.get();
    }
    if (why.code() == errc::unreachable) { // One port that may yet recover is reason to hope.
      why = served.error();
    }
  }
  return failure{why};
}

void domain_state::close() {
  change_handlers([&](handler_table& table) {
    table = {};
    closed_ = true;
  });
  for (auto& shard : shards_) {
    shard = {};
  }
}

} // namespace weft::detail
