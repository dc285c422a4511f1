#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <weft/runtime.hpp>

#include "actors/core/caf_system.hpp"
#include "actors/core/messages.hpp"
#include "actors/supervision/policy.hpp"
#include "metrics/counters.hpp"

namespace weft::detail {

class supervision_tree;
using node_ptr = std::shared_ptr<tree_node>;

/// How to run a child. What `spawn` captures outlives every restart, and is lent to each life.
struct child_spec {
  std::string name{};
  restart_kind restart = restart_kind::permanent;
  /// How long it gets to stop before it is killed.
  duration stop_timeout = std::chrono::seconds{1};
  /// Spawns one life, which tells the tree when it has started and when it has exited.
  std::function<std::shared_ptr<actor_cell>(supervision_tree&, const node_ptr&)> spawn{};
  /// If set, called on the supervisor's shard when the supervisor itself has been restarted.
  std::function<void()> orphaned{};

  /// If set, a child that has spent the budget is removed and this is called, on the supervisor's
  /// shard. Otherwise the supervisor fails.
  std::function<void(const error&)> given_up{};
};

/// A place in the tree. All but the first two members are the tree's, under its mutex.
struct tree_node {
  child_spec spec;
  std::int64_t order = 0; ///< Among its siblings.

  std::weak_ptr<tree_node> parent{};
  std::map<std::int64_t, node_ptr> children{};
  actor_status status = actor_status::waiting;
  std::uint64_t lives = 0;
  error last_error{};
  std::shared_ptr<actor_cell> cell{};
  actor_ref<supervisor_interface> supervisor{};
  std::size_t live_children = 0;
  std::optional<error> pending_exit{}; ///< It has exited, and its children have yet to.
};

/// The record of who supervises whom, which no actor's death can lose. Supervisors decide and this
/// carries it out. Children never outlive their supervisor: they are killed with it, and its exit
/// is reported only after theirs. Any thread.
class supervision_tree {
public:
  using failure_observer = std::function<void(const std::string&, const error&)>;

  struct child_view {
    node_ptr node;
    bool has_lived;
  };

  explicit supervision_tree(std::function<std::uint64_t()> random) : random_{std::move(random)} {}

  /// Before plant(). `observer` gets the name of each actor that fails, on that actor's shard.
  void observe_failures(failure_observer observer) { observer_ = std::move(observer); }
  /// Makes the top of the tree. `exited` is called if it does, on the shard of the last to exit.
  node_ptr plant(child_spec spec, exit_handler exited);

  node_ptr add(const node_ptr& parent, child_spec spec);
  void remove(const node_ptr& node);

  /// Starts a new life. True if it is not the first.
  bool launch(const node_ptr& node);
  void stop(const node_ptr& node);
  void kill(const node_ptr& node, const error& why);

  /// Kills the actor at a path of report(). False if none is alive there.
  bool kill(std::string_view path);

  /// From a supervisor as it begins: gives its children, and has later news sent to it.
  [[nodiscard]] std::vector<child_view> supervise(const node_ptr& node,
                                                  actor_ref<supervisor_interface> supervisor);
  void started(const node_ptr& node);
  void exited(const node_ptr& node, const error& reason);

  [[nodiscard]] std::vector<actor_report> report() const;
  [[nodiscard]] std::uint64_t random() const { return random_(); }

  /// Drops every node, and all that the specs hold. Every actor has exited.
  void clear();

private:
  void visit(const std::function<void(const std::string& path, const node_ptr&)>& visitor) const;

  std::function<std::uint64_t()> random_;
  failure_observer observer_;
  mutable std::recursive_mutex mutex_; ///< Recursive, for launch() to cover its spawn.
  node_ptr root_;
  exit_handler root_exited_;
  std::int64_t added_ = 0;
};

/// A child that has started once its behaviour is made.
template <class Interface>
[[nodiscard]] child_spec worker_spec(std::string name, caf_system& host,
                                     std::shared_ptr<event_loop> loop,
                                     behaviour_factory<Interface> make) {
  auto spawn = [&host, loop = std::move(loop), make = std::move(make)](supervision_tree& tree,
                                                                       const node_ptr& node) {
    return host.spawn<Interface>(
        loop,
        [&tree, node, make](actor_ref<Interface> self) {
          auto made = make(std::move(self));
          tree.started(node);
          return made;
        },
        [&tree, node](const error& reason) { tree.exited(node, reason); });
  };
  auto spec = child_spec{.spawn = std::move(spawn)};
  spec.name.swap(name);
  return spec;
}

/// A child that is a supervisor. It has started once all of its own children have.
[[nodiscard]] child_spec supervisor_spec(std::string name, caf_system& host,
                                         std::shared_ptr<event_loop> loop,
                                         const supervisor_policy& policy, counter& restarts);

} // namespace weft::detail
