#include "actors/domain_state.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "actors/endpoint/endpoint_actor.hpp"
#include "actors/endpoint/endpoint_state.hpp"
#include "actors/nic/device_events.hpp"
#include "actors/queues/notifier_queues.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {

domain_state::domain_state(std::shared_ptr<node_context> node, domain_options options,
                           std::shared_ptr<credential_slot> proof, std::shared_ptr<nic_pool> pool)
    : node_{std::move(node)},
      options_{std::move(options)},
      proof_{std::move(proof)},
      number_{node_->domains_made++},
      connections_{node_->incarnation},
      ports_{node_->options.transports},
      pool_{std::move(pool)},
      regions_{
          std::make_shared<region_table>(region_table::setting{node_->incarnation,
                                                               number_ << 44U,
                                                               pool_->keys(),
                                                               {},
                                                               memory_counters_of(node_->metrics),
                                                               node_->options.max_regions})},
      shards_(node_->shards.size()) {}

void domain_state::add_port(const std::shared_ptr<port>& added) {
  if (const auto device = added->pinning_device()) {
    if (!node_->cache) {
      node_->cache = start_registration_cache(*node_);
    }
    regions_->add_device(device);
    const auto lock = std::scoped_lock{mutex_};
    cache_ = node_->cache;
  }
  ports_.add(added);
}

void domain_state::take_ports(port_survey survey) {
  ports_.explain(std::move(survey.unusable));
  for (const auto& each : survey.ports) {
    add_port(each);
  }
  if (survey.monitor) {
    device_events_ = start_device_events(*node_, std::move(survey.monitor), weak_from_this());
  }
}

void domain_state::handle(const port_news& news) {
  using type = port_event::type;
  const auto what = news.event.what;
  node_->shards.front().counters->port_events[what].add();
  node_->log.write(what == type::up ? log_level::info : log_level::warning, [&] {
    constexpr auto sayings = std::array{"is up", "is down", "was removed", "has other addresses",
                                        "reports a failed queue pair"};
    return fmt::format("the RDMA port {} {}", news.source->name(),
                       sayings.at(static_cast<std::size_t>(what)));
  });
  pool_->tell(*news.source, news.event);
  if (what == type::removed && news.device) {
    regions_->forget_device(*news.device);
    if (const auto cache = memory().cache) {
      cache->forget(*news.device);
    }
  } else if (what == type::up || what == type::addresses_changed) {
    std::ignore = node_->endpoints.while_open(
        [&] { return use().map([&](const auto& /*meanwhile*/) { add_port(news.source); }); });
    for (const auto& each : node_->endpoints.all()) {
      if (&each->home() == this) {
        each->announce(port_gained{});
      }
    }
  }
}

domain_memory domain_state::memory() {
  const auto lock = std::scoped_lock{mutex_};
  return {regions_, cache_};
}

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

void domain_state::change_handlers(const std::function<void(handler_table&)>& change) {
  auto replaced = std::shared_ptr<const handler_table>{}; // Destroyed outside the lock.
  {
    const auto lock = std::scoped_lock{mutex_};
    if (!use_) {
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

result<std::shared_ptr<void>> domain_state::use() {
  const auto lock = std::scoped_lock{mutex_};
  if (!use_) {
    return fail(errc::closed, "the domain is closed");
  }
  return use_;
}

result<std::shared_ptr<nic_allocation>> domain_state::allocate_nic(std::shared_ptr<port> source,
                                                                   std::size_t shard,
                                                                   nic_request::sharing share) {
  return use().and_then([&](std::shared_ptr<void> held) {
    return pool_->allocate(
        {options_.name, std::move(source), memory(), shard, share, std::move(held)});
  });
}

result<nic> domain_state::allocate_nic(const nic_options& options) {
  const auto share =
      options.dedicated ? nic_request::sharing::never : nic_request::sharing::at_the_limit;
  auto made = nic{};
  const auto allocate = [&](const std::shared_ptr<void>& /*meanwhile*/) {
    return ports_.find(options)
        .and_then([&](std::shared_ptr<port> source) {
          return allocate_nic(std::move(source), options.shard, share);
        })
        .map([&](auto allocation) { made = nic_allocation::wrap(std::move(allocation)); });
  };
  return node_->check_shard(options.shard)
      .and_then(
          [&] { return node_->endpoints.while_open([&] { return use().and_then(allocate); }); })
      .map([&] { return std::move(made); });
}

bool domain_state::is_closed() {
  const auto lock = std::scoped_lock{mutex_};
  return !use_;
}

result<> domain_state::close() {
  auto busy = false;
  auto closing = false;
  change_handlers([&](handler_table& table) {
    busy = number_ == 0 || use_.use_count() > 1;
    closing = !busy;
    if (closing) {
      table = {};
      use_.reset();
    }
  });
  if (closing) {
    node_->listeners.close_those_of(*this);
    release_resources();
  }
  return busy ? fail(errc::busy, number_ == 0
                                     ? "a runtime's own domain closes with the runtime"
                                     : "the domain still has an endpoint, a region or a NIC")
              : result<>{};
}

void domain_state::release_resources() {
  receives_->close();
  inboxes_.close();
  regions_->close();
  if (device_events_) {
    std::exchange(device_events_, nullptr)->retire();
  }
  const auto cache = memory().cache;
  for (const auto& each : ports_.take_all()) {
    if (const auto device = each->pinning_device(); device && cache) {
      cache->forget(*device);
    }
  }
  const auto lock = std::scoped_lock{mutex_};
  cache_.reset();
}

void domain_state::shut_down() {
  auto closing = false;
  change_handlers([&](handler_table& table) {
    table = {};
    use_.reset();
    closing = true;
  });
  if (closing) {
    release_resources();
  }
  pool_->close();
  for (auto& shard : shards_) {
    shard = {};
  }
}

} // namespace weft::detail
