#pragma once

#include <optional>

#include <boost/container/flat_map.hpp>

#include "transport/protocol/session_host.hpp"

namespace weft::detail {

/// The large messages and answers that have a place to land, and how much of each has.
class bulk_in {
public:
  struct transfer {
    [[nodiscard]] bool complete() const noexcept { return landed == target.bytes.size(); }

    target_buffer target;
    std::uint64_t opened = 0; ///< The link may be writing between landed and this.
    std::uint64_t landed = 0;
    bool cleared = false;
  };

  explicit bulk_in(session_host& host) noexcept : host_{&host} {}

  void add(transfer_id id, target_buffer target);

  /// Undoes the remove() of one that had landed whole.
  void put_back(transfer_id id, target_buffer target);

  /// Valid until the next add() or remove().
  [[nodiscard]] transfer* find(transfer_id id) noexcept;

  [[nodiscard]] bool is_being_written(transfer_id id) noexcept {
    const auto* open = find(id);
    return open != nullptr && open->opened != open->landed;
  }

  /// Drops the link if that is writing to it, or if it was asked for and is to be asked for
  /// `again`.
  target_buffer remove(transfer_id id, bool again = false);

  /// For a link whose own buffers are deep: keeps about this much of chunks under way on it, since
  /// every other frame waits behind them. Until detach().
  void set_window(std::uint64_t bytes) noexcept { window_bytes_ = bytes; }

  /// The total of chunk data that the peer may now have sent on this link. It goes before a
  /// clear-to-send.
  [[nodiscard]] std::optional<std::uint64_t> poll_credit() noexcept;

  /// One that has not been asked for on this link.
  [[nodiscard]] std::optional<bulk_place> poll_clear_to_send();

  /// Where a chunk's data goes: nowhere if its transfer has gone. The link may write there until it
  /// has reported all of it with chunk_landed(), in one step or several. Empty if it was not
  /// asked for.
  [[nodiscard]] std::optional<mutable_bytes> open_chunk(const bulk_place& place, std::size_t size);

  /// True if that was the last of it.
  [[nodiscard]] bool chunk_landed(transfer_id id, std::size_t size);

  void detach();
  void trim();

  [[nodiscard]] bool empty() const noexcept { return open_.empty(); }
  /// False only if there is neither credit nor a clear-to-send to send.
  [[nodiscard]] bool may_clear_to_send() const noexcept { return may_clear_to_send_; }
  [[nodiscard]] std::uint64_t landed_bytes() const noexcept { return landed_bytes_; }

private:
  [[nodiscard]] bool owes_credit() const noexcept {
    return window_bytes_ != 0 && !open_.empty() && chunk_bytes_ + window_bytes_ / 2 >= credit_;
  }

  session_host* host_;
  boost::container::flat_map<transfer_id, transfer> open_;
  std::uint64_t landed_bytes_ = 0;
  std::uint64_t window_bytes_ = 0;
  std::uint64_t chunk_bytes_ = 0; ///< Begun on this link, wanted or not.
  std::uint64_t credit_ = 0;
  bool may_clear_to_send_ = false;
};

} // namespace weft::detail
