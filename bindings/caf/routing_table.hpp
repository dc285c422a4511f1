#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "base/interface.hpp"
#include "caf_versions.hpp"
#include "neighbour.hpp"

namespace weft::detail::remote {

using neighbour_ptr = std::shared_ptr<neighbour>;

/// The way to one node: its own session, or else that of the neighbour who first told of it.
/// Any thread.
class route {
public:
  route(caf::node_id node, std::string name, neighbour_ptr via)
      : node_{std::move(node)}, name_{std::move(name)}, via_{std::move(via)} {}

  [[nodiscard]] const caf::node_id& node() const noexcept { return node_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Null once the node has been lost.
  [[nodiscard]] neighbour_ptr via() const;

  /// Addresses the envelope to the node. False if that has been lost, or is about to be.
  bool send(envelope sent);

private:
  friend class routing_table;

  caf::node_id node_;
  std::string name_;
  mutable std::mutex mutex_;
  neighbour_ptr via_; ///< Changed under the table's mutex too.

  // These are under the table's mutex alone.
  neighbour_ptr fenced_; ///< The way before `via_`, until all that went by it has arrived.
  std::set<std::weak_ptr<neighbour>, std::owner_less<>> users_; ///< Those for whom it forwards.
};

using route_ptr = std::shared_ptr<route>;

/// What a routing table tells, from the runtime's shards.
class route_observer : public interface {
public:
  /// `origin` is the route to the envelope's `from`, and null if that is this node.
  virtual void on_envelope(const envelope& arrived, const route_ptr& origin,
                           const neighbour_ptr& source) = 0;
  virtual void on_node_lost(const caf::node_id& node) = 0;
};

/// Knows the way to each node, and forwards envelopes that are for another. A node is lost with
/// any session that its envelopes take, so what arrives never has a gap. Any thread.
class routing_table {
public:
  routing_table(caf::actor_system& system, middleman_options options, route_observer& observer);

  [[nodiscard]] std::string name_of(caf::node_id node) const;

  /// Takes a message with middleman_message_id.
  void receive(const message& arrived);

  /// Uses a session that this side has dialled, unless it has one with that node. False if so.
  bool adopt(const endpoint& session, const caf::node_id& node);

  /// Null for a node that is not known, unless `teller` is given: it then becomes the way.
  [[nodiscard]] route_ptr find(std::string_view name, const neighbour_ptr& teller = nullptr);

  void await_empty_backlogs(std::chrono::steady_clock::time_point deadline);

private:
  void accept(const endpoint& session, std::string_view name);
  /// False if the node had a session already.
  bool add(const neighbour_ptr& added, bool is_dialled);
  void forward(envelope passing, const neighbour_ptr& source);
  void finish_switch(std::string_view name);
  void lose_session(const endpoint& session);
  void lose_node(std::string_view name, const neighbour_ptr& if_via);

  /// Needs the mutex. Null for a name that is no node's.
  [[nodiscard]] route_ptr find_locked(std::string_view name, const neighbour_ptr& teller);

  caf::actor_system* system_;
  middleman_options options_;
  route_observer* observer_;
  std::string own_name_;

  std::mutex mutex_;
  std::unordered_map<endpoint, neighbour_ptr> neighbours_;
  std::map<std::string, route_ptr, std::less<>> routes_;
};

} // namespace weft::detail::remote
