#include "actors/directory.hpp"

namespace weft::detail {
namespace {

std::shared_ptr<endpoint_state> owner_of(const connection& entry) {
  return std::static_pointer_cast<endpoint_state>(entry.owner.lock());
}

tl::unexpected<handshake::refusal> refuse(handshake::reason why, connection_id hint = {}) {
  return tl::unexpected{handshake::refusal{why, static_cast<std::uint64_t>(hint)}};
}

} // namespace

peer_key directory::key(const handshake::hello& peer, const std::string& channel,
                        numbering unpaired) const {
  const bool pairs = !channel.empty() && peer.incarnation != own_incarnation_;
  return {peer.incarnation, pairs ? numbering::paired : unpaired, channel, peer.name};
}

directory::bound directory::bind(const handshake::hello& called, const std::string& channel,
                                 const std::shared_ptr<endpoint_state>& dialler) {
  const auto peer = key(called, channel, numbering::dialled);
  const auto lock = std::scoped_lock{mutex_};
  if (const auto* claimed = table_.claim(peer)) {
    return {{peer, claimed->id, claimed->local}, owner_of(*claimed)};
  }
  auto& entry = table_.insert(peer);
  entry.owner = dialler;
  return {{peer, entry.id, entry.local}, nullptr};
}

tl::expected<std::shared_ptr<endpoint_state>, handshake::refusal> directory::admit(
    const handshake::hello& caller, const handshake::request& wish, const endpoint_maker& make) {
  const auto peer = key(caller, wish.channel, numbering::accepted);
  const auto lock = std::scoped_lock{mutex_};
  const auto unknown = [&] {
    return refuse(handshake::reason::unknown_session, table_.first_unclosed(peer, wish.connection));
  };
  if (wish.resuming && table_.find(peer, wish.connection) == nullptr) {
    return unknown();
  }
  const auto [verdict, entry] = table_.insert(peer, wish.connection, wish.endpoint);
  if (entry == nullptr) {
    return unknown();
  }
  if (verdict == connection_table::outcome::repeated) {
    return owner_of(*entry);
  }
  auto made = make({peer, entry->id, entry->local});
  if (!made) {
    table_.rollback(peer, wish.connection);
    return refuse(handshake::reason::leaving);
  }
  entry->owner = made;
  return made;
}

bool directory::confirm(const binding& place, endpoint_id remote) {
  const auto lock = std::scoped_lock{mutex_};
  return table_.insert(place.peer, place.connection, remote).entry != nullptr;
}

bool directory::rollback(const binding& place) {
  const auto lock = std::scoped_lock{mutex_};
  const auto* entry = table_.find(place.peer, place.connection);
  if (entry != nullptr && entry->remote) {
    return false;
  }
  table_.rollback(place.peer, place.connection);
  return true;
}

void directory::close(const binding& place, std::optional<connection_id> peer_next) {
  const auto lock = std::scoped_lock{mutex_};
  table_.close(place.peer, place.connection);
  if (peer_next) {
    table_.skip(place.peer, place.connection, *peer_next);
  }
}

} // namespace weft::detail
