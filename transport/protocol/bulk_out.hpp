#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include <boost/container/flat_map.hpp>

#include "transport/protocol/session_host.hpp"

namespace weft::detail {

/// The large messages and answers that the peer may ask for, and which of their bytes a link holds.
class bulk_out {
public:
  explicit bulk_out(session_host& host) noexcept : host_{&host} {}

  void add(transfer_id id, large_source source);

  /// Drops the link if that has some of its bytes. False if there is no such transfer.
  bool remove(transfer_id id);
  void clear();

  /// For a message that the peer has deferred: keeps it out of the links' way until it is asked
  /// for.
  void set_aside(transfer_id id);

  /// Null if there is no such transfer, or it is set aside. Valid until the next add() or remove().
  [[nodiscard]] const large_source* find(transfer_id id) const noexcept {
    const auto found = open_.find(id);
    return found != open_.end() ? &found->second.source : nullptr;
  }

  /// One for what is no longer here is ignored. False if it breaks the protocol.
  [[nodiscard]] bool handle_clear_to_send(const bulk_place& place);

  /// No chunk begins once this link has had `total` bytes of them.
  void handle_credit(std::uint64_t total) noexcept { credit_ = total; }

  /// The next fragment that the peer has asked for. Messages and answers take turns.
  [[nodiscard]] std::optional<outgoing_chunk> peek_chunk(std::size_t max_bytes) const;

  /// The link borrows that fragment, or the start of it, until chunk_returned().
  void lend_chunk(const outgoing_chunk& chunk);
  void chunk_returned(transfer_id id);

  void detach();
  void trim();

  /// Whether the link has been lent all of it, and has yet to return some.
  [[nodiscard]] bool awaits_last_read(transfer_id id) const noexcept;

  /// The transfers whose memory the host has asked back.
  [[nodiscard]] std::vector<transfer_id> is_recalled() const;

  /// Apart from those that are set aside.
  [[nodiscard]] bool empty() const noexcept { return open_.empty(); }

  /// Transfers that read a region: the large gets.
  [[nodiscard]] std::size_t guarded() const noexcept { return guarded_; }
  [[nodiscard]] std::size_t copied_bytes() const noexcept { return copied_bytes_; }

  /// Of the large replies to calls.
  [[nodiscard]] std::size_t reply_bytes() const noexcept { return reply_bytes_; }
  [[nodiscard]] std::uint64_t rendezvous_bytes() const noexcept { return rendezvous_bytes_; }
  /// What the clear-to-sends on new links have shown to have landed.
  [[nodiscard]] std::uint64_t resumed_bytes() const noexcept { return resumed_bytes_; }

private:
  struct transfer {
    large_source source;
    std::optional<std::uint64_t> next{}; ///< The next offset to send, once asked for on this link.
    std::size_t chunks_lent = 0;
    std::uint64_t landed = 0; ///< As of the last clear-to-send.
  };

  static constexpr auto unlimited = ~std::uint64_t{0};

  void bring_back(transfer_id id);

  session_host* host_;
  boost::container::flat_map<transfer_id, transfer> open_;
  std::map<transfer_id, transfer> set_aside_;
  std::size_t guarded_ = 0;
  std::size_t copied_bytes_ = 0;
  std::size_t reply_bytes_ = 0;
  std::uint64_t rendezvous_bytes_ = 0;
  std::uint64_t resumed_bytes_ = 0;
  std::uint64_t chunk_bytes_ = 0; ///< Lent to this link.
  std::uint64_t credit_ = unlimited;
  bool answers_turn_ = false;
};

} // namespace weft::detail
