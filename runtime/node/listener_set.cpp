#include "runtime/node/listener_set.hpp"

#include <algorithm>

namespace weft::detail {

void listener_set::add(entry listening) {
  {
    const auto lock = std::scoped_lock{mutex_};
    entries_.push_back(std::move(listening));
  }
  acceptor.send(listeners_changed{});
}

bool listener_set::close(const domain_state& owner, const address& bound) {
  {
    const auto lock = std::scoped_lock{mutex_};
    const auto found = std::ranges::find_if(entries_, [&](const entry& each) {
      return each.owner.get() == &owner && each.socket->bound() == bound;
    });
    if (found == entries_.end()) {
      return false;
    }
    found->socket->stop(); // The acceptor keeps the socket open until it hears of this.
    entries_.erase(found);
  }
  acceptor.send(listeners_changed{});
  return true;
}

void listener_set::close_all() {
  {
    const auto lock = std::scoped_lock{mutex_};
    entries_.clear();
  }
  acceptor.send(listeners_changed{});
}

void listener_set::close_those_of(const domain_state& owner) {
  {
    const auto lock = std::scoped_lock{mutex_};
    std::erase_if(entries_, [&](const entry& each) { return each.owner.get() == &owner; });
  }
  acceptor.send(listeners_changed{});
}

std::vector<listener_set::entry> listener_set::entries() const {
  const auto lock = std::scoped_lock{mutex_};
  return entries_;
}

} // namespace weft::detail
