#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <weft/event.hpp>

#include "actors/dial_order.hpp"
#include "actors/directory.hpp"
#include "actors/nic/nic_pool.hpp"
#include "actors/nic/port_set.hpp"
#include "actors/node_context.hpp"
#include "actors/operations/binding.hpp"
#include "actors/operations/matcher.hpp"
#include "actors/queues/inbox.hpp"
#include "actors/queues/queue_actor.hpp"
#include "memreg/region_table.hpp"
#include "transport/control_channel.hpp"
#include "transport/tls/credential_slot.hpp"

namespace weft::detail {

/// A connection whose greeting is over, on its way to its endpoint.
struct incoming_connection {
  control_channel channel;
  handshake::hello peer;
  handshake::request wish;
};

/// The host's callbacks. A table is never changed, only replaced, so shards read it without a lock.
struct handler_table {
  struct entry {
    message_handler handler;
    buffer_supplier supplier;
  };

  [[nodiscard]] const entry* find(message_id id) const noexcept {
    const auto index = static_cast<std::size_t>(id);
    return index < by_id.size() ? by_id[index].get() : nullptr;
  }

  [[nodiscard]] const call_handler* find_call(message_id id) const noexcept {
    const auto index = static_cast<std::size_t>(id);
    return index < calls.size() ? calls[index].get() : nullptr;
  }

  std::vector<std::shared_ptr<const entry>> by_id;
  std::vector<std::shared_ptr<const call_handler>> calls;
  std::shared_ptr<const accept_handler> on_accept;
  std::shared_ptr<const event_handler> on_event;
};

/// What is behind a weft::domain. Any thread, unless said otherwise.
class domain_state : public std::enable_shared_from_this<domain_state> {
public:
  domain_state(std::shared_ptr<node_context> node, domain_options options,
               std::shared_ptr<credential_slot> proof, std::shared_ptr<nic_pool> pool);

  /// Once, while the runtime's gate is open.
  void take_ports(port_survey survey);

  /// Takes a device into use or out of it, and tells the actors that the news concerns.
  void handle(const port_news& news);

  [[nodiscard]] const std::shared_ptr<node_context>& shared_node() const noexcept { return node_; }
  [[nodiscard]] matcher& receives() const noexcept { return *receives_; }
  [[nodiscard]] binding_slot& bound() noexcept { return bound_; }
  [[nodiscard]] inbox_set& inboxes() noexcept { return inboxes_; }
  [[nodiscard]] node_context& node() const noexcept { return *node_; }
  [[nodiscard]] const domain_options& options() const noexcept { return options_; }
  [[nodiscard]] const std::shared_ptr<nic_pool>& pool() const noexcept { return pool_; }
  [[nodiscard]] credential_slot& proof() const noexcept { return *proof_; }
  [[nodiscard]] const std::shared_ptr<credential_slot>& shared_proof() const noexcept {
    return proof_;
  }
  [[nodiscard]] region_table& regions() const noexcept { return *regions_; }
  [[nodiscard]] directory& connections() noexcept { return connections_; }
  [[nodiscard]] dial_order& dials() noexcept { return dials_; }
  [[nodiscard]] handshake::hello hello() const;

  [[nodiscard]] result<address> listen(std::string_view where);
  [[nodiscard]] result<endpoint> connect(std::string_view where, const connect_options& options);

  /// Moves a connection to its endpoint, or refuses it.
  [[nodiscard]] result<> admit(incoming_connection& incoming);
  [[nodiscard]] std::vector<endpoint_info> peers() const;
  [[nodiscard]] result<> reload_credentials(const std::optional<std::string>& auth_key) const;

  void change_handlers(const std::function<void(handler_table&)>& change);

  /// On that shard only. The table is valid until the next call there.
  [[nodiscard]] const handler_table& handlers(std::size_t shard) {
    auto& local = shards_[shard];
    // Relaxed: it only says when to take the mutex.
    if (local.version != version_.load(std::memory_order_relaxed)) [[unlikely]] {
      refresh(local);
    }
    return *local.handlers;
  }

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
  };

  [[nodiscard]] result<std::size_t> shard_for(const connect_options& options);
  /// No link may go plain when all were to be encrypted.
  [[nodiscard]] result<> check_encryption() const;
  void add_port(const std::shared_ptr<port>& added);
  [[nodiscard]] domain_memory memory();
  void release_resources();
  void refresh(shard_view& local);
  [[nodiscard]] std::size_t next_shard() noexcept;

  std::shared_ptr<node_context> node_;
  domain_options options_;
  std::shared_ptr<credential_slot> proof_;
  std::uint64_t number_; ///< The runtime's own is 0.
  directory connections_;
  dial_order dials_;
  std::shared_ptr<matcher> receives_;
  binding_slot bound_;
  inbox_set inboxes_;
  port_set ports_;
  std::shared_ptr<nic_pool> pool_;
  std::shared_ptr<region_table> regions_;
  std::shared_ptr<served_queue> device_events_;
  std::vector<shard_view> shards_;

  std::mutex mutex_;
  std::shared_ptr<const handler_table> handlers_ = std::make_shared<handler_table>();
  std::shared_ptr<registration_cache> cache_; ///< Set once it has a device that pins.
  std::atomic<std::uint64_t> version_{1};
  std::shared_ptr<void> use_ = std::make_shared<char>(); ///< Null once it is closed.
};

} // namespace weft::detail
