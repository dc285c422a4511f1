#include "transport/protocol/shared_connection_table.hpp"

namespace weft::detail {
namespace {

tl::unexpected<handshake::refusal> refuse(handshake::reason why, connection_id hint = {}) {
  return tl::unexpected{handshake::refusal{why, static_cast<std::uint64_t>(hint)}};
}

} // namespace

peer_key shared_connection_table::key(const handshake::hello& peer, const std::string& channel,
                                      numbering unpaired) const {
  const bool pairs = !channel.empty() && peer.incarnation != own_incarnation_;
  return {peer.incarnation, pairs ? numbering::paired : unpaired, channel, peer.name};
}

shared_connection_table::bound shared_connection_table::bind(const handshake::hello& called,
                                                             const std::string& channel,
                                                             const std::weak_ptr<void>& dialler) {
  const auto peer = key(called, channel, numbering::dialled);
  const auto lock = std::scoped_lock{mutex_};
  if (const auto* claimed = table_.claim(peer)) {
    return {{peer, claimed->id, claimed->local}, claimed->owner.lock()};
  }
  auto& entry = table_.insert(peer);
  entry.owner = dialler;
  return {{peer, entry.id, entry.local}, nullptr};
}

tl::expected<std::shared_ptr<void>, handshake::refusal> shared_connection_table::admit(
    const handshake::hello& caller, const handshake::request& request, const owner_maker& make) {
  const auto peer = key(caller, request.channel, numbering::accepted);
  const auto lock = std::scoped_lock{mutex_};
  const auto unknown = [&] {
    return refuse(handshake::reason::unknown_session,
                  table_.first_unclosed(peer, request.connection));
  };
  if (request.resuming && table_.find(peer, request.connection) == nullptr) {
    return unknown();
  }
  const auto [verdict, entry] = table_.insert(peer, request.connection, request.endpoint);
  if (entry == nullptr) {
    return unknown();
  }
  if (verdict == connection_table::outcome::repeated) {
    return entry->owner.lock();
  }
  auto made = make({peer, entry->id, entry->local});
  if (!made) {
    table_.rollback(peer, request.connection);
    return refuse(handshake::reason::leaving);
  }
  entry->owner = made;
  return made;
}

bool shared_connection_table::confirm(const connection_slot& slot, endpoint_id remote) {
  const auto lock = std::scoped_lock{mutex_};
  return table_.insert(slot.peer, slot.connection, remote).entry != nullptr;
}

bool shared_connection_table::rollback(const connection_slot& slot) {
  const auto lock = std::scoped_lock{mutex_};
  const auto* entry = table_.find(slot.peer, slot.connection);
  if (entry != nullptr && entry->remote) {
    return false;
  }
  table_.rollback(slot.peer, slot.connection);
  return true;
}

void shared_connection_table::close(const connection_slot& slot,
                                    std::optional<connection_id> peer_next) {
  const auto lock = std::scoped_lock{mutex_};
  table_.close(slot.peer, slot.connection);
  if (peer_next) {
    table_.skip(slot.peer, slot.connection, *peer_next);
  }
}

} // namespace weft::detail
