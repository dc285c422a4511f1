#include "actors/supervision/tree.hpp"

#include <utility>

namespace weft::detail {
namespace {

void tell_supervisor(const tree_node& child, supervisor_interface::message news) {
  if (const auto parent = child.parent.lock(); parent && parent->supervisor) {
    parent->supervisor->send(std::move(news));
  }
}

} // namespace

node_ptr supervision_tree::plant(child_spec spec, exit_handler exited) {
  const auto lock = std::scoped_lock{mutex_};
  root_exited_ = std::move(exited);
  return root_ = std::make_shared<tree_node>(tree_node{std::move(spec)});
}

node_ptr supervision_tree::add(const node_ptr& parent, child_spec spec) {
  const auto lock = std::scoped_lock{mutex_};
  auto node = std::make_shared<tree_node>(tree_node{std::move(spec), ++added_, parent});
  parent->children.emplace(node->order, node);
  tell_supervisor(*node, child_added{node});
  return node;
}

void supervision_tree::remove(const node_ptr& node) {
  const auto lock = std::scoped_lock{mutex_};
  if (const auto parent = node->parent.lock()) {
    parent->children.erase(node->order);
  }
}

bool supervision_tree::launch(const node_ptr& node) {
  const auto lock = std::scoped_lock{mutex_};
  node->cell = node->spec.spawn(*this, node);
  node->status = actor_status::starting;
  if (const auto parent = node->parent.lock()) {
    ++parent->live_children;
  }
  return ++node->lives > 1;
}

void supervision_tree::stop(const node_ptr& node) {
  const auto lock = std::scoped_lock{mutex_};
  if (node->cell) {
    node->status = actor_status::stopping;
    node->cell->stop();
  }
}

void supervision_tree::kill(const node_ptr& node, const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  if (node->cell) {
    node->status = actor_status::stopping;
    node->cell->kill(why);
  }
}

bool supervision_tree::kill(std::string_view path) {
  auto found = false;
  visit([&](const std::string& here, const node_ptr& node) {
    if (here == path && node->cell) {
      kill(node, {errc::actor_failed, here + " was killed"});
      found = true;
    }
  });
  return found;
}

std::vector<supervision_tree::child_view> supervision_tree::supervise(
    const node_ptr& node, actor_ref<supervisor_interface> supervisor) {
  const auto lock = std::scoped_lock{mutex_};
  node->supervisor = std::move(supervisor);
  auto children = std::vector<child_view>{};
  for (const auto& [order, child] : node->children) {
    children.push_back({child, child->lives != 0});
  }
  return children;
}

void supervision_tree::started(const node_ptr& node) {
  const auto lock = std::scoped_lock{mutex_};
  if (node->status == actor_status::starting) {
    node->status = actor_status::running;
    tell_supervisor(*node, child_started{node});
  }
}

void supervision_tree::exited(const node_ptr& node, const error& reason) {
  if (reason && observer_) {
    observer_(node->spec.name, reason);
  }
  auto lock = std::unique_lock{mutex_};
  node->cell = nullptr;
  node->supervisor = nullptr;
  node->status = actor_status::stopping;
  node->pending_exit = reason;
  if (reason) {
    node->last_error = reason;
  }
  for (const auto& [order, child] : node->children) {
    kill(child, {errc::actor_failed, "its supervisor failed"});
  }

  // This exit may be the last that its ancestors were waiting for.
  for (auto gone = node; gone->pending_exit && gone->live_children == 0;) {
    const auto why = std::exchange(gone->pending_exit, std::nullopt).value_or(error{});
    const auto parent = gone->parent.lock();
    gone->status = parent ? actor_status::waiting : actor_status::stopped;
    if (!parent) {
      const auto announce = std::exchange(root_exited_, nullptr);
      lock.unlock();
      announce(why);
      return;
    }
    --parent->live_children;
    tell_supervisor(*gone, child_exited{gone, why});
    gone = parent;
  }
}

void supervision_tree::visit(
    const std::function<void(const std::string&, const node_ptr&)>& visitor) const {
  const auto lock = std::scoped_lock{mutex_};
  auto pending = std::vector<std::pair<std::string, node_ptr>>{};
  if (root_) {
    pending.emplace_back(root_->spec.name, root_);
  }
  while (!pending.empty()) {
    const auto [path, node] = std::move(pending.back());
    pending.pop_back();
    visitor(path, node);
    for (auto child = node->children.rbegin(); child != node->children.rend(); ++child) {
      pending.emplace_back(path + '/' + child->second->spec.name, child->second);
    }
  }
}

std::vector<actor_report> supervision_tree::report() const {
  auto reports = std::vector<actor_report>{};
  visit([&](const std::string& path, const node_ptr& node) {
    reports.push_back(
        {path, node->status, std::max<std::uint64_t>(node->lives, 1) - 1, node->last_error});
  });
  return reports;
}

void supervision_tree::clear() {
  auto nodes = std::vector<node_ptr>{};
  visit([&](const std::string& /*path*/, const node_ptr& node) { nodes.push_back(node); });
  {
    const auto lock = std::scoped_lock{mutex_};
    root_ = nullptr;
    root_exited_ = nullptr;
  }
  for (const auto& node : nodes) {
    node->children.clear();
    node->spec = {};
  }
}

} // namespace weft::detail
