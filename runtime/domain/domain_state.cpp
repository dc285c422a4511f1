#include "runtime/domain/domain_state.hpp"

#include "memreg/registration_cache.hpp"
#include "runtime/endpoint/endpoint_state.hpp"
#include "transport/protocol/peer_clock.hpp"

namespace weft::detail {

domain_state::domain_state(std::shared_ptr<node_context> node, domain_options options,
                           std::shared_ptr<credential_slot> own_credentials,
                           std::shared_ptr<nic_pool> pool)
    : node_{std::move(node)},
      options_{std::move(options)},
      credentials_{std::move(own_credentials)},
      number_{node_->domains_made++},
      connections_{node_->incarnation},
      receives_{matcher::make(*node_)},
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

handshake::hello domain_state::hello() const {
  const auto wanted = node_->options.encrypt;
  const auto over_tcp = wanted != encryption::none ? handshake::bit_of(transport::tcp) : 0;
  const auto over_rdma = wanted == encryption::all ? handshake::bit_of(transport::verbs) |
                                                         handshake::bit_of(transport::ud)
                                                   : 0;
  return {.incarnation = node_->incarnation,
          .name = node_->options.name,
          .domain = options_.name,
          .encrypted = over_tcp | over_rdma,
          .clock_ns = clock_reading(node_->shards.front().loop->events().now())};
}

result<> domain_state::reload_credentials(const std::optional<std::string>& auth_key) const {
  auto reloaded = credentials_->reload(auth_key);
  node_->log.write(reloaded ? log_level::info : log_level::error, [&] {
    return reloaded ? "reloaded the credentials"
                    : "kept the old credentials: " + reloaded.error().message();
  });
  return reloaded;
}

std::vector<endpoint_info> domain_state::peers() const {
  auto found = std::vector<endpoint_info>{};
  for (const auto& each : node_->endpoints.all()) {
    if (&each->domain() == this) {
      found.push_back(each->info());
    }
  }
  return found;
}

void domain_state::change_handlers(const std::function<void(handler_table&)>& change) {
  const auto whole = critical_section{};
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

std::shared_ptr<void> domain_state::attachment(std::string_view name,
                                               const std::function<std::shared_ptr<void>()>& make) {
  auto lock = std::unique_lock{mutex_};
  if (const auto found = attachments_.find(name); found != attachments_.end() || !use_) {
    return use_ ? found->second : nullptr;
  }
  lock.unlock();
  const auto made = make(); // It is the host's code, and may call weft.
  const auto relock = std::scoped_lock{mutex_};
  return use_ ? attachments_.try_emplace(std::string{name}, made).first->second : nullptr;
}

[[gnu::noinline]] void domain_state::refresh(shard_view& local) {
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
  subscriptions_.close();
  regions_->close();
  if (devices_) {
    std::exchange(devices_, nullptr)->actor.send(queue_closed{});
  }
  const auto cache = memory().cache;
  for (const auto& each : ports_.take_all()) {
    if (const auto device = each->pinning_device(); device && cache) {
      cache->forget(*device);
    }
  }
  auto attached = decltype(attachments_){}; // Destroyed outside the lock.
  const auto lock = std::scoped_lock{mutex_};
  attached.swap(attachments_);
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
