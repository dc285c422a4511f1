#pragma once

#include <compare>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "transport/protocol/handshake.hpp"

namespace weft::detail {

/// Connects that never pair are numbered apart in each direction.
enum class numbering : std::uint8_t { paired, dialled, accepted };

/// One sequence of connection ids. A peer's new incarnation is a new key, and so starts from 0.
struct peer_key {
  std::uint64_t incarnation = 0;
  numbering scope = numbering::paired;
  std::string channel{};
  std::string name{}; ///< So that a peer with a certificate cannot pose as another's incarnation.

  friend auto operator<=>(const peer_key&, const peer_key&) = default;
};

struct connection {
  connection_id id{};
  endpoint_id local{};
  std::optional<endpoint_id> remote{}; ///< Known once the handshake has told.
  std::weak_ptr<void> owner{};         ///< The caller's.
};

/// Makes one connection of two nodes dialling each other. Each side numbers its own connects to a
/// peer, and the k-th of one pairs with the k-th of the other, in whatever order requests arrive.
class connection_table {
public:
  /// Peers with no open connection whose ids are still remembered. If one is forgotten, the hints
  /// in refusals bring the two sides back into step.
  static constexpr std::size_t max_idle_peers = 1024;

  enum class outcome : std::uint8_t { created, repeated, conflict, closed };

  struct admission {
    outcome verdict;
    connection* entry; ///< Null for `conflict` and `closed`.
  };

  connection_table();
  connection_table(const connection_table&) = delete;
  connection_table& operator=(const connection_table&) = delete;
  ~connection_table();

  /// For this side's connect: takes the peer's next id, and advances it.
  connection& insert(const peer_key& peer);

  /// For the peer's request. It leaves the next id alone.
  [[nodiscard]] admission insert(const peer_key& peer, connection_id id, endpoint_id remote);

  /// The connection that the peer has already made at the next id, if any; it then advances.
  [[nodiscard]] connection* claim(const peer_key& peer);

  [[nodiscard]] connection* find(const peer_key& peer, connection_id id);

  /// Undoes an insert whose request never left, so that the next connect gets the same id.
  void rollback(const peer_key& peer, connection_id id);

  /// The id is never used again.
  void close(const peer_key& peer, connection_id id);

  /// The first id from `id` up that is not closed.
  [[nodiscard]] connection_id first_unclosed(const peer_key& peer, connection_id id) const;

  /// The peer says that it has closed the ids from `from` to just before `to`.
  void skip(const peer_key& peer, connection_id from, connection_id to);

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t peer_count() const noexcept { return peers_.size(); }

private:
  struct ledger;

  [[nodiscard]] ledger* ledger_of(const peer_key& peer) const;
  connection& add(const peer_key& peer, std::uint64_t id);
  ledger* remove(const peer_key& peer, connection_id id);

  std::map<peer_key, std::unique_ptr<ledger>> peers_;
  std::list<peer_key> idle_; ///< Oldest first.
  std::uint64_t next_endpoint_ = 0;
  std::size_t size_ = 0;
};

} // namespace weft::detail
