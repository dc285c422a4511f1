#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <weft/event.hpp>

#include "actors/directory.hpp"
#include "actors/nic_actor.hpp"
#include "actors/node_context.hpp"
#include "transport/control_channel.hpp"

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

  std::vector<std::shared_ptr<const entry>> by_id;
  std::shared_ptr<const accept_handler> on_accept;
  std::shared_ptr<const event_handler> on_event;
};

/// What is behind a weft::domain. Any thread, unless said otherwise.
class domain_state : public std::enable_shared_from_this<domain_state> {
public:
  /// Opens the ports, and has the shards' supervisors start a NIC actor for each.
  [[nodiscard]] static result<std::shared_ptr<domain_state>> open(
      std::shared_ptr<node_context> node, std::string name);

  domain_state(std::shared_ptr<node_context> node, std::string name);

  [[nodiscard]] node_context& node() const noexcept { return *node_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] directory& connections() noexcept { return connections_; }
  [[nodiscard]] handshake::hello hello() const;

  [[nodiscard]] result<address> listen(std::string_view where);
  [[nodiscard]] result<endpoint> connect(std::string_view where, const connect_options& options);

  /// Hands a connection to its endpoint, or refuses it and gives false.
  [[nodiscard]] bool admit(incoming_connection incoming);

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

  /// A bit for each transport that is allowed and has a port.
  [[nodiscard]] std::uint32_t usable_transports() const noexcept { return usable_; }

  /// On that shard only: the NIC that reaches peers routed from `local`. `unreachable` means that
  /// there will be none.
  [[nodiscard]] result<nic_allocation*> find_nic(std::size_t shard, transport kind,
                                                 const address& local) const;

  /// Lets go of the ports and the handlers. The shards have stopped.
  void close();

private:
  struct alignas(128) shard_view {
    std::shared_ptr<const handler_table> handlers;
    std::uint64_t version = 0;
    std::vector<std::shared_ptr<nic_allocation>> nics;
  };

  [[nodiscard]] result<> open_ports();
  void refresh(shard_view& local);
  [[nodiscard]] std::size_t next_shard() noexcept;

  std::shared_ptr<node_context> node_;
  std::string name_;
  directory connections_;
  std::uint32_t usable_ = 0;
  std::map<transport, error> unusable_;
  std::vector<shard_view> shards_;

  std::mutex mutex_;
  std::shared_ptr<const handler_table> handlers_ = std::make_shared<handler_table>();
  std::atomic<std::uint64_t> version_{1};
  bool closed_ = false;
};

} // namespace weft::detail
