#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "transport/protocol/connection_table.hpp"

namespace weft::detail {

class endpoint_state;

/// A session's place in its domain's connection table.
struct binding {
  peer_key peer;
  connection_id connection{};
  endpoint_id local{};
};

/// A domain's connection table, shared by the acceptor and the endpoints that dial. It is behind a
/// mutex and not a mailbox, so that no actor's death can leave an entry half made. Any thread.
class directory {
public:
  struct bound {
    binding place;
    std::shared_ptr<endpoint_state> existing; ///< Set if the peer's request came first.
  };

  using endpoint_maker = std::function<std::shared_ptr<endpoint_state>(const binding&)>;

  explicit directory(std::uint64_t own_incarnation) noexcept : own_incarnation_{own_incarnation} {}

  /// For a connect, once the greeting has named the peer.
  [[nodiscard]] bound bind(const handshake::hello& called, const std::string& channel,
                           const std::shared_ptr<endpoint_state>& dialler);

  /// For a peer's request: its endpoint, which `make` creates if it is new, or gives null.
  [[nodiscard]] tl::expected<std::shared_ptr<endpoint_state>, handshake::refusal> admit(
      const handshake::hello& caller, const handshake::request& wish, const endpoint_maker& make);

  /// Records the peer's endpoint id. False if it had given another.
  [[nodiscard]] bool confirm(const binding& place, endpoint_id remote);

  /// Undoes bind(), unless the peer's own request has found the entry meanwhile. True if it did.
  [[nodiscard]] bool rollback(const binding& place);

  /// `peer_next`, if given, is the first id from this one up that the peer has not closed.
  void close(const binding& place, std::optional<connection_id> peer_next = {});

private:
  [[nodiscard]] peer_key key(const handshake::hello& peer, const std::string& channel,
                             numbering unpaired) const;

  std::uint64_t own_incarnation_;
  std::mutex mutex_;
  connection_table table_;
};

} // namespace weft::detail
