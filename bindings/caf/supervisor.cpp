#include <weft/supervisor.hpp>

#include <atomic>

#include "api/runtime_core.hpp"
#include "hosted_actor.hpp"

namespace weft {
namespace detail {

/// Where one of the host's supervisors is in the tree. The tree is changed on shard 0 alone.
struct supervisor_place {
  caf::actor_system* system;
  std::shared_ptr<shard_context> shard;
  actor_tree* actors; ///< For the shard, which it outlives.
  std::weak_ptr<tree_node> node{};
  std::atomic<bool> is_stopped{false};
  std::weak_ptr<void> spec_alive{};
};

} // namespace detail

namespace {

using place_ptr = std::shared_ptr<detail::supervisor_place>;

constexpr std::size_t max_child_name_bytes = 64;

static_assert(static_cast<int>(restart_strategy::pool) ==
                  static_cast<int>(detail::strategy::pool) &&
              static_cast<int>(child_kind::temporary) ==
                  static_cast<int>(detail::restart_kind::temporary));

/// Has `spec` added to the supervisor at `parent`, or if that is null, to the top. `added` may be
/// null too.
result<> plant(const detail::supervisor_place& home, const place_ptr& parent,
               detail::child_spec spec, const place_ptr& added) {
  if (spec.name.empty() || spec.name.size() > max_child_name_bytes ||
      spec.name.find('/') != std::string::npos) {
    return detail::fail(errc::invalid_argument, "a child's name has 1 to 64 bytes, and no /");
  }
  if (parent && (parent->is_stopped || parent->spec_alive.expired())) {
    return detail::fail(errc::closed, "the supervisor has ended");
  }
  const bool is_posted =
      home.shard->loop->post([actors = home.actors, parent, spec = std::move(spec), added] {
        if (const auto above = parent ? parent->node.lock() : actors->host_root()) {
          const auto node = actors->supervision().add(above, spec);
          if (added) {
            added->node = node;
          }
        }
      });
  return is_posted ? result<>{} : detail::fail(errc::closed);
}

result<> plant_supervisor(const place_ptr& parent, const place_ptr& added, std::string name,
                          const supervisor_options& options,
                          std::function<void(const error&)> given_up) {
  if (options.strategy > restart_strategy::pool || options.period <= duration::zero()) {
    return detail::fail(errc::invalid_argument, "a supervisor needs a strategy and a period");
  }
  const auto& shard = *added->shard;
  auto spec = detail::supervisor_spec(
      std::move(name), added->actors->system(), shard.loop,
      {static_cast<detail::strategy>(options.strategy), options.intensity, options.period},
      shard.counters->actor_restarts[detail::supervisor_kind::host]);
  const auto alive = std::make_shared<bool>();
  added->spec_alive = alive;
  spec.restart = detail::restart_kind::transient;
  // If it is told to stop between two lives, the next one does.
  spec.spawn = [spawn = std::move(spec.spawn), added, alive](detail::supervision_tree& tree,
                                                             const detail::node_ptr& node) {
    auto life = spawn(tree, node);
    if (added->is_stopped) {
      life->stop();
    }
    return life;
  };
  spec.given_up = std::move(given_up);
  return plant(*added, parent, std::move(spec), added);
}

} // namespace

result<supervisor> supervisor::start(caf::actor_system& system, const runtime& node,
                                     std::string name, const supervisor_options& options,
                                     std::function<void(const error&)> given_up) {
  const auto& core = detail::runtime_core::of(node);
  const auto place =
      std::make_shared<detail::supervisor_place>(&system, core.shard(0), &core.actors());
  auto tell_host = [shard = place->shard, given_up = std::move(given_up)](const error& why) {
    if (given_up) {
      detail::call_host(*shard->counters, [&] { given_up(why); });
    }
  };
  return plant_supervisor(nullptr, place, std::move(name), options, std::move(tell_host)).map([&] {
    return supervisor{place};
  });
}

result<supervisor> supervisor::add_supervisor(std::string name,
                                              const supervisor_options& options) const {
  if (place_->spec_alive.expired()) {
    return detail::fail(errc::closed, "the supervisor has ended");
  }
  const auto place =
      std::make_shared<detail::supervisor_place>(place_->system, place_->shard, place_->actors);
  return plant_supervisor(place_, place, std::move(name), options, nullptr).map([&] {
    return supervisor{place};
  });
}

result<caf::strong_actor_ptr> supervisor::add_child(std::string name,
                                                    std::function<caf::strong_actor_ptr()> spawn,
                                                    const child_options& options) const {
  if (options.kind > child_kind::temporary) {
    return detail::fail(errc::invalid_argument, "that is no kind of child");
  }
  auto child = detail::make_hosted_child(*place_->system, place_->shard->loop, std::move(spawn));
  child.spec.name = std::move(name);
  child.spec.restart = static_cast<detail::restart_kind>(options.kind);
  child.spec.stop_timeout = options.stop_timeout;
  return plant(*place_, place_, std::move(child.spec), nullptr).map([&] { return child.handle; });
}

void supervisor::stop() const {
  place_->is_stopped = true;
  place_->shard->loop->post([place = place_] {
    if (const auto node = place->node.lock()) {
      place->actors->supervision().stop(node);
    }
  });
}

} // namespace weft
