#include "transport/protocol/connection_table.hpp"

#include <boost/icl/interval_set.hpp>
#include <boost/icl/right_open_interval.hpp>

namespace weft::detail {
namespace {

using id_range = boost::icl::right_open_interval<std::uint64_t>;
using id_set = boost::icl::interval_set<std::uint64_t, std::less, id_range>;

// Far above any count of connects, and far enough below 2^64 that no range overflows.
constexpr std::uint64_t id_limit = std::uint64_t{1} << 62U;

constexpr std::uint64_t number(connection_id id) {
  return static_cast<std::uint64_t>(id);
}

std::uint64_t first_outside(const id_set& ids, std::uint64_t from) {
  const auto range = ids.find(id_range{from, from + 1});
  return range == ids.end() ? from : range->upper();
}

} // namespace

struct connection_table::ledger {
  std::map<std::uint64_t, connection> open;
  id_set closed;
  id_set spent; ///< Closed, or taken by a connect of this side's. The next id is the first gap.
  std::optional<std::list<peer_key>::iterator> idle_at;
};

connection_table::connection_table() = default;
connection_table::~connection_table() = default;

connection_table::ledger* connection_table::ledger_of(const peer_key& peer) const {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? nullptr : found->second.get();
}

connection& connection_table::add(const peer_key& peer, std::uint64_t id) {
  auto& ids = peers_[peer];
  if (!ids) {
    ids = std::make_unique<ledger>();
  }
  if (const auto place = std::exchange(ids->idle_at, std::nullopt)) {
    idle_.erase(*place);
  }
  ++size_;
  return ids->open[id] = {connection_id{id}, endpoint_id{next_endpoint_++}};
}

connection_table::ledger* connection_table::remove(const peer_key& peer, connection_id id) {
  auto* ids = ledger_of(peer);
  if (ids == nullptr || ids->open.erase(number(id)) == 0) {
    return nullptr;
  }
  --size_;
  if (ids->open.empty()) {
    ids->idle_at = idle_.insert(idle_.end(), peer);
    if (idle_.size() > max_idle_peers) {
      peers_.erase(idle_.front());
      idle_.pop_front();
    }
  }
  return ids;
}

connection& connection_table::insert(const peer_key& peer) {
  auto id = std::uint64_t{0};
  if (const auto* ids = ledger_of(peer)) {
    id = first_outside(ids->spent, 0);
    while (ids->open.contains(id)) {
      id = first_outside(ids->spent, id + 1);
    }
  }
  auto& entry = add(peer, id);
  ledger_of(peer)->spent += id_range{id, id + 1};
  return entry;
}

connection_table::admission connection_table::insert(const peer_key& peer, connection_id id,
                                                     endpoint_id remote) {
  if (auto* known = find(peer, id)) {
    if (known->remote.value_or(remote) != remote) {
      return {outcome::conflict, nullptr};
    }
    known->remote = remote;
    return {outcome::repeated, known};
  }
  if (number(id) >= id_limit) {
    return {outcome::conflict, nullptr};
  }
  if (first_unclosed(peer, id) != id) {
    return {outcome::closed, nullptr};
  }
  auto& entry = add(peer, number(id));
  entry.remote = remote;
  return {outcome::created, &entry};
}

connection* connection_table::claim(const peer_key& peer) {
  auto* ids = ledger_of(peer);
  if (ids == nullptr) {
    return nullptr;
  }
  const auto next = first_outside(ids->spent, 0);
  auto* entry = find(peer, connection_id{next});
  if (entry != nullptr) {
    ids->spent += id_range{next, next + 1};
  }
  return entry;
}

connection* connection_table::find(const peer_key& peer, connection_id id) {
  auto* ids = ledger_of(peer);
  if (ids == nullptr) {
    return nullptr;
  }
  const auto found = ids->open.find(number(id));
  return found == ids->open.end() ? nullptr : &found->second;
}

void connection_table::rollback(const peer_key& peer, connection_id id) {
  if (auto* ids = remove(peer, id)) {
    ids->spent -= id_range{number(id), number(id) + 1};
  }
}

void connection_table::close(const peer_key& peer, connection_id id) {
  if (auto* ids = remove(peer, id)) {
    ids->closed += id_range{number(id), number(id) + 1};
    ids->spent += id_range{number(id), number(id) + 1};
  }
}

connection_id connection_table::first_unclosed(const peer_key& peer, connection_id id) const {
  const auto* ids = ledger_of(peer);
  return ids == nullptr || number(id) >= id_limit
             ? id
             : connection_id{first_outside(ids->closed, number(id))};
}

void connection_table::skip(const peer_key& peer, connection_id from, connection_id to) {
  if (auto* ids = ledger_of(peer); ids != nullptr && from < to && number(to) < id_limit) {
    ids->spent += id_range{number(from), number(to)};
  }
}

} // namespace weft::detail
