#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "transport/protocol/session_identity.hpp"

namespace weft::detail {

/// A domain's connection table, shared by the acceptor and the endpoints that dial. It is behind a
/// mutex and not a mailbox, so that no actor's death can leave an entry half made. An entry's owner
/// is its endpoint. Any thread.
class shared_connection_table {
public:
  struct bound {
    connection_slot slot;
    std::shared_ptr<void> existing; ///< Set if the peer's request came first.
  };

  using owner_maker = std::function<std::shared_ptr<void>(const connection_slot&)>;

  explicit shared_connection_table(std::uint64_t own_incarnation) noexcept
      : own_incarnation_{own_incarnation} {}

  /// For a connect, once the greeting has named the peer.
  [[nodiscard]] bound bind(const handshake::hello& called, const std::string& channel,
                           const std::weak_ptr<void>& dialler);

  /// For a peer's request: its owner, which `make` creates if it is new, or gives null.
  [[nodiscard]] tl::expected<std::shared_ptr<void>, handshake::refusal> admit(
      const handshake::hello& caller, const handshake::request& request, const owner_maker& make);

  /// Records the peer's endpoint id. False if it had given another.
  [[nodiscard]] bool confirm(const connection_slot& slot, endpoint_id remote);

  /// Undoes bind(), unless the peer's own request has found the entry meanwhile. True if it did.
  [[nodiscard]] bool rollback(const connection_slot& slot);

  /// `peer_next`, if given, is the first id from this one up that the peer has not closed.
  void close(const connection_slot& slot, std::optional<connection_id> peer_next = {});

private:
  [[nodiscard]] peer_key key(const handshake::hello& peer, const std::string& channel,
                             numbering unpaired) const;

  std::uint64_t own_incarnation_;
  std::mutex mutex_;
  connection_table table_;
};

} // namespace weft::detail
