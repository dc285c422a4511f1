#pragma once

#include <array>
#include <optional>

#include <boost/container/flat_map.hpp>

#include "transport/protocol/early_chunks.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

/// Where a chunk's data goes. Empty if the chunk is to be skipped.
using chunk_room = scattered_span<mutable_bytes>;

/// The large messages and answers that have a target buffer, and how much of each has landed.
class bulk_in {
public:
  struct transfer {
    [[nodiscard]] bool complete() const noexcept { return landed == target.bytes.size(); }

    target_buffer target;
    std::uint64_t landed = 0;
    std::uint64_t arriving = 0;     ///< The end of the last chunk that has begun.
    std::uint64_t lent_to_card = 0; ///< The card may be writing this much, from `landed` on.
    chunk_ticket ticket{};
    bool cleared = false; ///< No clear-to-send is owed.
  };

  explicit bulk_in(session_host& host) noexcept : host_{&host} {}

  /// If chunks have come early, the transfer may be complete at once.
  void add(transfer_id id, target_buffer target);

  /// Undoes the remove() of a transfer that had landed whole.
  void put_back(transfer_id id, target_buffer target);

  /// Valid until the next add() or remove().
  [[nodiscard]] transfer* find(transfer_id id) noexcept;

  [[nodiscard]] bool is_being_written(transfer_id id) noexcept {
    const auto* open = find(id);
    return open != nullptr && open->lent_to_card != 0;
  }

  /// Drops the link if a card is writing to the buffer. So it does if the transfer is to be asked
  /// for `again`, and the peer knows no tickets.
  target_buffer remove(transfer_id id, bool again = false);

  /// Skips what has come of a transfer and what is on its way, up to its next clear-to-send.
  void skip_chunks_of(transfer_id id) noexcept;

  // These three last until detach().

  /// The peer may send chunks unasked, and repeats tickets.
  void accept_streaming() noexcept { streaming_ = true; }

  /// How much the peer may have sent unasked.
  void set_early_limit(std::size_t bytes) noexcept { early_.set_limit(bytes); }

  /// For a link whose own buffers are deep: keeps about this much of chunks under way on it, since
  /// every other frame waits behind them.
  void set_window(std::uint64_t bytes) noexcept { window_bytes_ = bytes; }

  /// The total of chunk data that the peer may now have sent on this link. It goes before a
  /// clear-to-send.
  [[nodiscard]] std::optional<std::uint64_t> poll_credit() noexcept;

  /// For a transfer that has not been asked for on this link.
  [[nodiscard]] std::optional<clear_to_send> poll_clear_to_send();

  /// Once for each chunk, wanted or not.
  void count_chunk(std::size_t size) noexcept {
    chunk_bytes_ += size;
    may_clear_to_send_ = may_clear_to_send_ || owes_credit();
  }

  /// For a chunk of `open`. Nothing if the chunk breaks the protocol.
  [[nodiscard]] std::optional<chunk_room> room_in(transfer& open,
                                                  const incoming_chunk& chunk) const;

  /// For a chunk whose transfer has no target buffer. `may_get_one` if the transfer has not ended.
  [[nodiscard]] chunk_room room_without_buffer(const incoming_chunk& chunk, bool may_get_one);

  /// The start of a chunk's room has been written. True if that was the last of the transfer.
  [[nodiscard]] bool chunk_landed(transfer_id id, std::size_t size);

  void detach();
  void trim();

  [[nodiscard]] bool empty() const noexcept { return open_.empty(); }

  /// False only if there is neither credit nor a clear-to-send to send.
  [[nodiscard]] bool may_clear_to_send() const noexcept { return may_clear_to_send_; }
  [[nodiscard]] std::uint64_t landed_bytes() const noexcept { return landed_bytes_; }

private:
  [[nodiscard]] bool owes_credit() const noexcept {
    return window_bytes_ != 0 && (!open_.empty() || chunk_bytes_ != 0) &&
           chunk_bytes_ + window_bytes_ / 2 >= credit_;
  }

  [[nodiscard]] transfer_id& skipped_below(transfer_id id) noexcept {
    return skipped_below_[is_answer(id) ? 1 : 0];
  }

  [[nodiscard]] chunk_ticket new_ticket() noexcept;

  session_host* host_;
  boost::container::flat_map<transfer_id, transfer> open_;
  early_chunks early_;
  std::uint64_t landed_bytes_ = 0;
  std::uint64_t window_bytes_ = 0;
  std::uint64_t chunk_bytes_ = 0; ///< Begun on this link, wanted or not.
  std::uint64_t credit_ = 0;
  /// For messages and for answers: no chunk of a transfer from here on was skipped on this link.
  std::array<transfer_id, 2> skipped_below_{};
  std::uint16_t last_ticket_ = 0;
  bool may_clear_to_send_ = false;
  bool streaming_ = false;
};

} // namespace weft::detail
