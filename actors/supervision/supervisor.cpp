#include <algorithm>
#include <map>

#include "actors/supervision/tree.hpp"
#include "transport/protocol/backoff.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// A child that has run this long restarts at once the next time.
constexpr auto healthy_child_life = 1s;

/// Starts children in order, stops them in reverse, and restarts them as its policy says. When the
/// restart budget is spent it stops them all and fails, which leaves the matter to its own parent.
class supervisor final : public behaviour<supervisor_interface> {
public:
  supervisor(actor_ref<supervisor_interface> self, supervision_tree& tree, node_ptr node,
             const supervisor_policy& policy, counter& restarts)
      : self_{std::move(self)},
        tree_{&tree},
        node_{std::move(node)},
        rule_{policy.rule},
        policy_{policy},
        budget_{policy},
        restarts_{&restarts} {
    for (const auto& [child, has_lived] : tree.supervise(node_, self_)) {
      if (has_lived && child->spec.restart == restart_kind::temporary) {
        tree.remove(child);
        continue;
      }
      if (has_lived && child->spec.orphaned) {
        child->spec.orphaned();
      }
      adopt(child);
    }
    advance();
  }

  void handle(child_added& news) override {
    if (!exit_reason_) {
      adopt(news.child);
      advance();
    }
  }

  void handle(child_started& news) override {
    if (auto& entry = children_.at(news.child->order); entry.state == phase::starting) {
      entry.state = phase::running;
      advance();
    }
  }

  void handle(child_exited& news) override {
    auto& entry = children_.at(news.child->order);
    const auto kind = entry.node->spec.restart;
    const bool asked = std::exchange(entry.doomed, false);
    entry.state = phase::idle;
    entry.alarm.cancel();
    if (exit_reason_) {
      children_.erase(news.child->order);
    } else if (!wants_restart(kind, asked || news.reason)) {
      tree_->remove(news.child);
      children_.erase(news.child->order);
    } else if (!asked) {
      restart(entry, news.reason);
    }
    advance();
  }

  bool handle_stop() override {
    wind_down({});
    advance();
    return false;
  }

private:
  enum class phase : std::uint8_t { idle, starting, running, stopping };

  struct child {
    child(node_ptr place, supervisor& parent)
        : node{std::move(place)},
          alarm{parent.self_->make_timer([this, &parent] { parent.on_alarm(*this); })},
          budget{parent.policy_} {}

    node_ptr node;
    timer alarm; ///< Ends the back-off while idle, and the wait for its exit while stopping.
    restart_budget budget; ///< Used in a pool.
    phase state = phase::idle;
    bool doomed = false; ///< To be stopped.
    time_point launched_at;
    backoff delay{1ms, 1s};
  };

  [[nodiscard]] time_point now() const { return self_->loop().now(); }

  void adopt(const node_ptr& node) {
    auto& entry = children_.try_emplace(node->order, node, *this).first->second;
    if (rule_ == strategy::pool) {
      launch(entry);
    }
  }

  void launch(child& entry) {
    entry.state = phase::starting;
    entry.launched_at = now();
    restarts_->add(tree_->launch(entry.node) ? 1 : 0);
  }

  void stop(child& entry) {
    if (std::exchange(entry.state, phase::stopping) != phase::stopping) {
      tree_->stop(entry.node);
      entry.alarm.set(after(now(), entry.node->spec.stop_timeout));
    }
  }

  void on_alarm(child& entry) {
    if (entry.state == phase::stopping) {
      tree_->kill(entry.node, {errc::timed_out, "it did not stop in time"});
    } else if (rule_ == strategy::pool) {
      launch(entry);
    } else {
      advance();
    }
  }

  void restart(child& failed, const error& reason) {
    if (auto& budget = rule_ == strategy::pool ? failed.budget : budget_;
        spends_budget(reason) && !budget.try_spend(now())) {
      return give_up(failed.node, reason);
    }
    if (now() - failed.launched_at >= healthy_child_life) {
      failed.delay.reset();
    }
    failed.alarm.set(now() + failed.delay.next(tree_->random()));
    if (takes_along(rule_, true)) {
      for (auto& [order, sibling] : children_) {
        sibling.doomed |=
            sibling.state != phase::idle && takes_along(rule_, order > failed.node->order);
      }
    }
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): it outlives the entry that holds it.
  void give_up(const node_ptr failed, const error& reason) {
    auto why = error{errc::actor_failed, node_->spec.name + " gave up restarting " +
                                             failed->spec.name + ": " + reason.message()};
    if (!failed->spec.given_up) {
      return wind_down(std::move(why));
    }
    tree_->remove(failed);
    children_.erase(failed->order);
    failed->spec.given_up(why);
  }

  void wind_down(error reason) {
    if (exit_reason_) {
      return;
    }
    exit_reason_ = std::move(reason);
    std::erase_if(children_, [](const auto& entry) { return entry.second.state == phase::idle; });
    for (auto& [order, entry] : children_) {
      entry.doomed = true;
      if (rule_ == strategy::pool) {
        stop(entry);
      }
    }
  }

  /// Takes the one next step: stop the last doomed child, or else start the first idle one.
  void advance() {
    if (exit_reason_ && children_.empty()) {
      self_->quit(*exit_reason_);
      return;
    }
    if (rule_ != strategy::pool) {
      const auto last = std::find_if(children_.rbegin(), children_.rend(),
                                     [](const auto& entry) { return entry.second.doomed; });
      if (last != children_.rend()) {
        return stop(last->second);
      }
      for (auto& [order, entry] : children_) {
        if (entry.state == phase::idle && entry.alarm.at() == never) {
          launch(entry);
        }
        if (entry.state != phase::running) {
          return;
        }
      }
    }
    tree_->started(node_);
  }

  actor_ref<supervisor_interface> self_;
  supervision_tree* tree_;
  node_ptr node_;
  strategy rule_;
  supervisor_policy policy_;
  restart_budget budget_;
  counter* restarts_;
  std::map<std::int64_t, child> children_; ///< By tree_node::order.
  std::optional<error> exit_reason_;       ///< Set once it is winding down.
};

} // namespace

child_spec supervisor_spec(std::string name, caf_system& host, std::shared_ptr<event_loop> loop,
                           const supervisor_policy& policy, counter& restarts) {
  auto spawn = [&host, loop = std::move(loop), policy, &restarts](supervision_tree& tree,
                                                                  const node_ptr& node) {
    return host.spawn<supervisor_interface>(
        loop,
        [&tree, node, policy, &restarts](actor_ref<supervisor_interface> self) {
          return std::make_unique<supervisor>(std::move(self), tree, node, policy, restarts);
        },
        [&tree, node](const error& reason) { tree.exited(node, reason); });
  };
  // No deadline of its own: each of its children has one.
  return {.name = std::move(name), .stop_timeout = duration::max(), .spawn = std::move(spawn)};
}

} // namespace weft::detail
