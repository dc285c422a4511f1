#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <weft/event.hpp>

#include "memreg/region_cache.hpp"
#include "runtime/domain/device_monitor.hpp"
#include "runtime/domain/handler_table.hpp"
#include "runtime/domain/nic_pool.hpp"
#include "runtime/domain/port_set.hpp"
#include "runtime/endpoint/dial_order.hpp"
#include "runtime/matching/matcher.hpp"
#include "runtime/node/node_context.hpp"
#include "runtime/queues/binding.hpp"
#include "runtime/subscriptions/subscription_set.hpp"
#include "transport/protocol/shared_connection_table.hpp"
#include "transport/tls/credential_slot.hpp"

namespace weft::detail {

/// What is behind a weft::domain. Any thread, unless said otherwise.
class domain_state : public std::enable_shared_from_this<domain_state> {
public:
  domain_state(std::shared_ptr<node_context> node, domain_options options,
               std::shared_ptr<credential_slot> own_credentials, std::shared_ptr<nic_pool> pool);

  /// Once, while the runtime's gate is open.
  void take_ports(port_survey survey);

  /// Takes a device into use or out of it, and tells the actors that the news concerns.
  void handle(const port_news& news);

  [[nodiscard]] const std::shared_ptr<node_context>& shared_node() const noexcept { return node_; }
  [[nodiscard]] matcher& receives() const noexcept { return *receives_; }
  [[nodiscard]] binding_slot& bound() noexcept { return bound_; }
  [[nodiscard]] subscription_set& subscriptions() noexcept { return subscriptions_; }
  [[nodiscard]] node_context& node() const noexcept { return *node_; }
  [[nodiscard]] const domain_options& options() const noexcept { return options_; }
  [[nodiscard]] const std::shared_ptr<nic_pool>& pool() const noexcept { return pool_; }
  [[nodiscard]] credential_slot& credentials() const noexcept { return *credentials_; }
  [[nodiscard]] const std::shared_ptr<credential_slot>& shared_credentials() const noexcept {
    return credentials_;
  }
  [[nodiscard]] region_table& regions() const noexcept { return *regions_; }
  [[nodiscard]] shared_connection_table& connections() noexcept { return connections_; }
  [[nodiscard]] dial_order& dials() noexcept { return dials_; }
  [[nodiscard]] handshake::hello hello() const;

  [[nodiscard]] std::vector<endpoint_info> peers() const;
  [[nodiscard]] result<> reload_credentials(const std::optional<std::string>& auth_key) const;

  void change_handlers(const std::function<void(handler_table&)>& change);

  /// As domain::attachment.
  [[nodiscard]] std::shared_ptr<void> attachment(
      std::string_view name, const std::function<std::shared_ptr<void>()>& make);

  /// On that shard only. The table is valid until the next call there.
  [[nodiscard]] const handler_table& handlers(std::size_t shard) {
    auto& local = shards_[shard];
    // Relaxed: it only says when to take the mutex.
    if (local.version != version_.load(std::memory_order_relaxed)) [[unlikely]] {
      refresh(local);
    }
    return *local.handlers;
  }

  /// On that shard only.
  [[nodiscard]] region_cache& regions_on(std::size_t shard) noexcept {
    return shards_[shard].regions;
  }

  /// The timers of the grants that expire there, by generation. On that shard only.
  [[nodiscard]] std::map<std::uint64_t, timer>& expiries_on(std::size_t shard) noexcept {
    return shards_[shard].expiries;
  }

  std::atomic<large_unexpected> large_unexpected_policy{large_unexpected::buffer_if_it_fits};

  /// For as long as the caller holds use().
  [[nodiscard]] const port_set& ports() const noexcept { return ports_; }

  /// A token that keeps close() from succeeding. Endpoints, regions and allocations hold one.
  [[nodiscard]] result<std::shared_ptr<void>> use();

  /// From an actor, or while the runtime's gate is open.
  [[nodiscard]] result<std::shared_ptr<nic_allocation>> allocate_nic(std::shared_ptr<port> source,
                                                                     std::size_t shard,
                                                                     nic_request::sharing share);

  [[nodiscard]] result<nic> allocate_nic(const nic_options& options);

  /// See weft::domain::close.
  [[nodiscard]] result<> close();
  [[nodiscard]] bool is_closed();

  /// Lets go of the ports, the regions and the handlers. The shards have stopped.
  void shut_down();

private:
  struct alignas(128) shard_view {
    std::shared_ptr<const handler_table> handlers;
    std::uint64_t version = 0;
    region_cache regions;
    std::map<std::uint64_t, timer> expiries;
  };

  void add_port(const std::shared_ptr<port>& added);
  /// Pins the regions on the port's device on another thread, since that can take seconds, and then
  /// calls offer_port().
  void pin_and_offer(const port_news& news);
  /// Adds the port, and tells the endpoints that they may be able to do better.
  void offer_port(const std::shared_ptr<port>& source);
  [[nodiscard]] domain_memory memory();
  void release_resources();
  void refresh(shard_view& local);

  std::shared_ptr<node_context> node_;
  domain_options options_;
  std::shared_ptr<credential_slot> credentials_;
  std::uint64_t number_; ///< The runtime's own is 0.
  shared_connection_table connections_;
  dial_order dials_;
  std::shared_ptr<matcher> receives_;
  binding_slot bound_;
  subscription_set subscriptions_;
  port_set ports_;
  std::shared_ptr<nic_pool> pool_;
  std::shared_ptr<region_table> regions_;
  std::shared_ptr<device_monitor> devices_;
  std::vector<shard_view> shards_;

  std::mutex mutex_;
  std::shared_ptr<const handler_table> handlers_ = std::make_shared<handler_table>();
  std::shared_ptr<registration_cache> cache_; ///< Set once it has a device that pins.
  std::map<std::string, std::shared_ptr<void>, std::less<>> attachments_;
  std::atomic<std::uint64_t> version_{1};
  std::shared_ptr<void> use_ = std::make_shared<char>(); ///< Null once it is closed.
};

} // namespace weft::detail
