#include "routing_table.hpp"

#include <vector>

namespace weft::detail::remote {

neighbour_ptr route::via() const {
  const auto lock = std::scoped_lock{mutex_};
  return via_;
}

bool route::send(envelope sent) {
  const auto lock = std::scoped_lock{mutex_};
  sent.to = via_ && via_->name() == name_ ? std::string_view{} : name_;
  return via_ && via_->send(sent);
}

routing_table::routing_table(caf::actor_system& system, middleman_options options,
                             route_observer& observer)
    : system_{&system},
      options_{std::move(options)},
      observer_{&observer},
      own_name_{name_of(system.node())} {}

std::string routing_table::name_of(caf::node_id node) const {
  auto bytes = byte_buffer{};
  if (save(*system_, bytes, node) || bytes.size() > max_node_name_bytes) {
    return {};
  }
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

route_ptr routing_table::find(std::string_view name, const neighbour_ptr& teller) {
  const auto lock = std::scoped_lock{mutex_};
  return find_locked(name, teller);
}

route_ptr routing_table::find_locked(std::string_view name, const neighbour_ptr& teller) {
  if (const auto known = routes_.find(name); known != routes_.end()) {
    return known->second;
  }
  auto node = caf::node_id{};
  if (!teller || !neighbours_.contains(teller->session()) ||
      load(*system_, nullptr, std::as_bytes(std::span{name}), node) || !node ||
      node == system_->node()) {
    return nullptr;
  }
  return routes_[std::string{name}] = std::make_shared<route>(node, std::string{name}, teller);
}

void routing_table::receive(const message& arrived) {
  const auto& session = arrived.endpoint();
  const auto opened = envelope::parse(arrived.bytes());
  if (!opened) {
    return session.close(duration::zero());
  }
  if (opened->kind == envelope_kind::join) {
    return accept(session, opened->from);
  }
  auto lock = std::unique_lock{mutex_};
  const auto known = neighbours_.find(session);
  if (known == neighbours_.end()) {
    return;
  }
  const auto source = known->second;
  const auto from = opened->from.empty() ? source->name() : opened->from;
  if (opened->kind == envelope_kind::node_down) {
    lock.unlock();
    return lose_node(from, source);
  }
  const auto origin = find_locked(from, source);
  lock.unlock();

  if (!origin && from != own_name_) {
    source->abandon();
  } else if (!opened->to.empty() && opened->to != own_name_) {
    auto passing = *opened;
    passing.from = from;
    forward(passing, source);
  } else if (opened->kind == envelope_kind::fence) {
    source->send_first({.kind = envelope_kind::fence_passed, .to = from});
  } else if (opened->kind == envelope_kind::fence_passed) {
    finish_switch(from);
  } else {
    observer_->on_envelope(*opened, origin, source);
  }
}

void routing_table::forward(envelope passing, const neighbour_ptr& source) {
  auto lock = std::unique_lock{mutex_};
  const auto target = find_locked(passing.to, nullptr);
  const auto next = target ? target->via_ : nullptr;
  if (!next || next == source || passing.hops++ >= max_hops) {
    lock.unlock();
    source->send({.kind = envelope_kind::node_down, .from = passing.to});
    return;
  }
  if (target->users_.insert(source).second) {
    std::erase_if(target->users_, [](const auto& user) { return user.expired(); });
  }
  lock.unlock();
  if (passing.kind == envelope_kind::fence_passed) {
    return next->send_first(passing); // What is ahead of it may be waiting for it.
  }
  target->send(passing); // If that fails, its users are about to be told.
  next->make_room_for(*source);
}

bool routing_table::adopt(const endpoint& session, const caf::node_id& node) {
  return add(std::make_shared<neighbour>(session, name_of(node), options_), true);
}

void routing_table::accept(const endpoint& session, std::string_view name) {
  // A node dials only when it has no session, so it has lost any that it dialled before.
  const auto known = find(name);
  if (const auto old = known ? known->via() : nullptr;
      old && old->name() == name && old->session().info().dialled == false) {
    lose_session(old->session());
  }
  if (!add(std::make_shared<neighbour>(session, std::string{name}, options_), false)) {
    session.close(duration::zero());
  }
}

bool routing_table::add(const neighbour_ptr& added, bool is_dialled) {
  const auto& session = added->session();
  auto lock = std::unique_lock{mutex_};
  const auto known = find_locked(added->name(), nullptr);
  const bool has_session = known && known->via_->name() == added->name();
  // If both have dialled at once, each sends on the session that it had first.
  if ((has_session && is_dialled) || !neighbours_.emplace(session, added).second) {
    return false;
  }
  if (!find_locked(added->name(), added)) {
    neighbours_.erase(session);
    return false;
  }
  if (is_dialled) {
    added->send_first({.kind = envelope_kind::join, .from = own_name_});
  }
  if (known && !has_session) {
    const auto switching = std::scoped_lock{known->mutex_};
    added->set_held(true);
    known->fenced_ = std::exchange(known->via_, added);
    known->fenced_->send({.kind = envelope_kind::fence, .to = known->name()});
  }
  lock.unlock();
  session.on_closed([this, session](const error& /*why*/) { lose_session(session); });
  return true;
}

void routing_table::finish_switch(std::string_view name) {
  const auto lock = std::scoped_lock{mutex_};
  if (const auto switched = find_locked(name, nullptr); switched && switched->fenced_) {
    switched->fenced_ = nullptr;
    switched->via_->set_held(false);
  }
}

void routing_table::lose_session(const endpoint& session) {
  auto lock = std::unique_lock{mutex_};
  const auto entry = neighbours_.extract(session);
  if (!entry) {
    return;
  }
  const auto& gone = entry.mapped();
  auto names = std::vector<std::string>{};
  for (const auto& [name, each] : routes_) {
    if (each->via_ == gone || each->fenced_ == gone || name == gone->name()) {
      names.push_back(name);
    }
  }
  lock.unlock();
  gone->abandon();
  for (const auto& name : names) {
    lose_node(name, nullptr);
  }
}

void routing_table::lose_node(std::string_view name, const neighbour_ptr& if_via) {
  auto lock = std::unique_lock{mutex_};
  const auto lost = find_locked(name, nullptr);
  if (!lost || (if_via && lost->via_ != if_via && lost->fenced_ != if_via)) {
    return;
  }
  routes_.erase(lost->name());
  {
    const auto closing = std::scoped_lock{lost->mutex_};
    lost->via_ = nullptr;
  }
  lost->fenced_ = nullptr;
  const auto users = std::exchange(lost->users_, {});
  auto own_sessions = std::vector<endpoint>{};
  for (const auto& [session, each] : neighbours_) {
    if (each->name() == name) {
      own_sessions.push_back(session);
    }
  }
  lock.unlock();

  for (const auto& user : users) {
    if (const auto alive = user.lock()) {
      alive->send({.kind = envelope_kind::node_down, .from = name});
    }
  }
  for (const auto& session : own_sessions) {
    lose_session(session);
  }
  observer_->on_node_lost(lost->node());
}

void routing_table::await_empty_backlogs(std::chrono::steady_clock::time_point deadline) {
  auto lock = std::unique_lock{mutex_};
  const auto all = neighbours_;
  lock.unlock();
  for (const auto& [session, each] : all) {
    each->await_empty_backlog(deadline);
  }
}

} // namespace weft::detail::remote
