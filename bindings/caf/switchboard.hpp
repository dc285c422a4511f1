#pragma once

#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "caf_versions.hpp"
#include "routing_table.hpp"
#include "standby_worker.hpp"

namespace weft::detail::remote {

/// Stands for a node's actor that spawns others, whose own id only that node knows.
inline constexpr auto spawn_server_id = std::numeric_limits<caf::actor_id>::max();

/// Turns CAF's messages, monitors and links into envelopes, and back. Any thread.
class switchboard final : public std::enable_shared_from_this<switchboard>,
                          private route_observer,
                          private caf::proxy_registry::backend {
public:
  switchboard(caf::actor_system& system, domain node, const middleman_options& options);

  /// Sets the domain's handler. The domain's runtime has to end before this does.
  void attach();
  /// After the runtime has ended: every proxy exits.
  void detach();

  [[nodiscard]] routing_table& routes() noexcept { return routes_; }

  /// The actor itself or its proxy. Null if there is none here, or no way to its node.
  [[nodiscard]] caf::strong_actor_ptr find(const caf::node_id& node, caf::actor_id id);

  /// Calls `lost` once there is no way to `node`, which may be now.
  void watch_node(const caf::node_id& node, const caf::actor_addr& observer,
                  std::function<void()> lost);
  void unwatch_node(const caf::node_id& node, const caf::actor_addr& observer);

  // For proxies.

  bool send_letter(route& way, caf::abstract_actor& receiver, caf::mailbox_element& letter,
                   bool needs_room);
  void send_link(route& way, envelope_kind kind, caf::abstract_actor& local, caf::actor_id other);
  void send_down(route& way, caf::actor_id ended, caf::error reason);

private:
  void on_envelope(const envelope& arrived, const route_ptr& origin,
                   const neighbour_ptr& source) override;
  void on_node_lost(const caf::node_id& node) override;

  caf::strong_actor_ptr make_proxy(caf::node_id node, caf::actor_id id) override;
  void set_last_hop(caf::node_id* /*unused*/) override {}

  [[nodiscard]] caf::strong_actor_ptr find_local(caf::actor_id id);
  void deliver(const envelope& arrived, const route_ptr& origin);
  void watch(caf::actor_id id, const route_ptr& watcher);
  void tell_watchers(caf::actor_id ended, const caf::error& reason);
  /// Runs `work` on a shard, outside the locks that the caller holds.
  void later(std::function<void()> work);

  caf::actor_system* system_;
  domain node_;
  std::size_t max_message_bytes_;
  routing_table routes_;
  caf::proxy_registry proxies_;
  std::unique_ptr<standby_worker> standby_; ///< May be null.

  std::mutex mutex_;
  /// For each local actor, the nodes that have a proxy for it.
  std::map<caf::actor_id, std::set<std::weak_ptr<route>, std::owner_less<>>> watchers_;
  /// Local actors that a link has named, until they are in CAF's registry.
  std::map<caf::actor_id, caf::strong_actor_ptr> unregistered_;
  std::map<caf::node_id, std::multimap<caf::actor_addr, std::function<void()>>> node_watchers_;
};

} // namespace weft::detail::remote
