#pragma once

#include <map>
#include <optional>
#include <vector>

#include <boost/container/flat_map.hpp>

#include "transport/protocol/session_host.hpp"

namespace weft::detail {

class loan_token;

/// The large messages and answers that the peer has yet to take, and which of their bytes a link
/// holds.
///
/// Waiting for a clear-to-send would cost each a round trip. So where the link allows it, their
/// chunks go unasked, up to the peer's window in all. The clear-to-send for the rest then comes
/// while those are under way.
class bulk_out {
public:
  /// A lent message that this link has yet to tell the peer where to read.
  struct unoffered_loan {
    transfer_id id;
    const_bytes bytes;
    std::shared_ptr<const loan_token>* token; ///< For the link to set, unless an earlier link has.
  };

  explicit bulk_out(session_host& host) noexcept : host_{&host} {}

  /// `is_announced` if its frame is in the log, so that no chunk can overtake the frame.
  void add(transfer_id id, large_source source, bool is_announced = true);

  /// Drops the link if that has some of the bytes, and cannot give them back. False if there is no
  /// such transfer.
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
  [[nodiscard]] bool handle_clear_to_send(const clear_to_send& asked);

  // These four last until detach().

  /// No chunk begins once this link has had `total` bytes of them.
  void handle_credit(std::uint64_t total) noexcept { credit_ = total; }

  /// How much may have gone unasked.
  void handle_window(std::uint64_t bytes) noexcept { window_bytes_ = bytes; }

  /// `streams` if the peer has feature::streamed_chunks.
  void set_carrier(chunk_carrier& link, bool streams) noexcept {
    carrier_ = &link;
    streaming_ = streams;
  }

  /// The link offers loans, whose bytes then do not go unasked.
  void offer_loans() noexcept { offers_loans_ = true; }

  /// The next fragment that may be sent. Messages and answers take turns.
  [[nodiscard]] std::optional<outgoing_chunk> peek_chunk(std::size_t max_bytes) const;

  /// The link borrows that fragment, or the start of it, until chunk_returned().
  void lend_chunk(const outgoing_chunk& chunk);
  void chunk_returned(transfer_id id) noexcept;

  /// Gives each loan once on each link. Valid until the next add() or remove().
  [[nodiscard]] std::optional<unoffered_loan> take_unoffered_loan() noexcept;

  void detach();
  void trim();

  /// Whether the link has been lent all of it, and has yet to return some.
  [[nodiscard]] bool awaits_last_read(transfer_id id) const noexcept;

  /// The transfers whose memory the host has asked back.
  [[nodiscard]] std::vector<transfer_id> is_recalled() const;

  /// Apart from those that are set aside.
  [[nodiscard]] bool empty() const noexcept { return open_.empty(); }
  [[nodiscard]] bool is_streaming() const noexcept { return streaming_; }

  /// Transfers that read a region: the large gets. And the spans that those have in all.
  [[nodiscard]] std::size_t guarded() const noexcept { return guarded_; }
  [[nodiscard]] std::size_t guarded_spans() const noexcept { return guarded_spans_; }
  [[nodiscard]] std::size_t copied_bytes() const noexcept { return copied_bytes_; }

  /// Of the large replies to calls.
  [[nodiscard]] std::size_t reply_bytes() const noexcept { return reply_bytes_; }
  [[nodiscard]] std::uint64_t rendezvous_bytes() const noexcept { return rendezvous_bytes_; }

  /// What the clear-to-sends have shown to have landed.
  [[nodiscard]] std::uint64_t resumed_bytes() const noexcept { return resumed_bytes_; }
  /// On this link.
  [[nodiscard]] std::uint64_t sent_bytes() const noexcept { return chunk_bytes_; }

private:
  /// What holds for one link only.
  struct progress {
    std::uint64_t next = 0; ///< The next offset to send.
    std::size_t chunks_lent = 0;
    chunk_ticket ticket{};
    bool cleared = false;
    bool may_go_unasked = false;
    bool offered = false; ///< As a loan.
  };

  struct transfer {
    large_source source;
    progress sent{};
    std::uint64_t landed = 0; ///< As of the last clear-to-send.
    std::shared_ptr<const loan_token> token{};
  };

  static constexpr auto unlimited = ~std::uint64_t{0};

  void bring_back(transfer_id id);
  void end_unasked(transfer& open) noexcept;
  [[nodiscard]] std::uint64_t sendable_bytes(const transfer& open) const noexcept;

  session_host* host_;
  chunk_carrier* carrier_ = nullptr;
  boost::container::flat_map<transfer_id, transfer> open_;
  std::map<transfer_id, transfer> set_aside_;
  std::size_t guarded_ = 0;
  std::size_t guarded_spans_ = 0;
  std::size_t copied_bytes_ = 0;
  std::size_t reply_bytes_ = 0;
  std::uint64_t rendezvous_bytes_ = 0;
  std::uint64_t resumed_bytes_ = 0;
  std::uint64_t chunk_bytes_ = 0; ///< Lent to this link.
  std::uint64_t credit_ = unlimited;
  std::uint64_t window_bytes_ = min_window_bytes;
  std::uint64_t unasked_bytes_ = 0; ///< Sent, of transfers that are open and not yet cleared.
  bool answers_turn_ = false;
  bool streaming_ = false;
  bool offers_loans_ = false;
  bool peer_defers_ = false; ///< It left the last message here, so it may not want the next either.
};

} // namespace weft::detail
