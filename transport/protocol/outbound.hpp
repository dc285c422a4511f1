#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/fifo.hpp"
#include "metrics/counters.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

/// A large message's bytes: the host's own, or a copy that `owner` keeps.
struct large_source {
  const_bytes bytes{};
  std::shared_ptr<void> owner{};
};

/// The sending half of a session: the log, the peer's credit, and the operations that wait to hear
/// of delivery. Functions that take the peer's word give false if it breaks the protocol.
class outbound {
public:
  static constexpr std::size_t max_operations = 4096;

  outbound(std::size_t window_bytes, session_host& host, traffic_counters& counters) noexcept
      : log_{window_bytes}, host_{&host}, counters_{&counters} {}

  // Accepting work.

  /// Where to write a small message, or null if there is no credit or room. It is sent by commit().
  [[nodiscard]] std::byte* reserve(std::size_t size) {
    const auto needed = frame_bytes(size);
    return needed <= room_ || refresh_room(needed) ? log_.next_body() : nullptr;
  }

  void commit(message_id id, std::size_t size, std::uint8_t flags = 0) noexcept {
    log_.commit({frame_type::message, flags, id, static_cast<std::uint32_t>(size)});
    account(size, size);
  }

  /// Needs can_track().
  void commit(message_id id, std::size_t size, operation waiting);

  [[nodiscard]] bool can_track() const noexcept { return waiting_.size() < max_operations; }

  /// Whether offer() may be called; `copied` if weft is to own the bytes.
  [[nodiscard]] bool can_offer(bool copied);
  void offer(message_id id, large_source source, operation waiting);

  /// Needs can_track(). It completes at the next complete_delivered() if nothing is pending.
  void flush(operation waiting);

  /// Whether any one operation would be accepted.
  [[nodiscard]] bool writable() const noexcept;

  /// No message follows.
  void finish(bool leaving);

  /// Logs a reply-lane frame, now or when there is room.
  void reply(const control_frame& frame);

  // The peer's word.

  [[nodiscard]] bool handle_status(const status_body& status);
  [[nodiscard]] bool handle_rejection(message_id id, const notice_body& notice);
  [[nodiscard]] bool handle_pull(const bulk_place& place);

  // For the link.

  [[nodiscard]] frame_log& log() noexcept { return log_; }

  /// The link has no more use for the log before `position`.
  void sent_through(log_position position);

  /// The next piece that the peer has pulled.
  [[nodiscard]] std::optional<outgoing_chunk> peek_chunk(std::size_t max_bytes) const;

  /// The link borrows that piece, or the start of it, until chunk_returned().
  void lend_chunk(const outgoing_chunk& chunk);
  [[nodiscard]] bool has_chunks() const noexcept { return !transfers_.empty(); }
  void chunk_returned(message_number message);

  void attach(mapping memory, traffic_counters& counters);
  void detach();

  // Ending operations.

  void complete_delivered();

  /// Why an overdue message requires the session to end, or `none`.
  [[nodiscard]] errc forbidden_gap(time_point now) const;

  /// Fails what is overdue, and gives the earliest deadline left.
  [[nodiscard]] time_point expire(time_point now);

  /// Fails all that waits. The link is gone.
  void abort(const error& cause);

  /// Gives memory back if nothing is pending.
  void trim();

  [[nodiscard]] message_number awaited() const noexcept { return awaited_; }
  [[nodiscard]] std::uint64_t unconfirmed() const noexcept;
  [[nodiscard]] std::uint64_t progress() const noexcept {
    return reported_.received + reported_.delivered + resumed_bytes_;
  }
  [[nodiscard]] bool has_unlogged_replies() const noexcept { return !unlogged_.empty(); }
  [[nodiscard]] bool finished() const noexcept { return finished_; }
  [[nodiscard]] bool all_delivered() const noexcept { return delivered_ == sent_; }
  [[nodiscard]] bool idle() const noexcept { return all_delivered() && log_.empty(); }

private:
  struct waiter {
    operation op;          ///< Empty once it has expired.
    message_number until;  ///< It completes when this many messages are delivered.
    log_position position; ///< Of its frame, if it is a message.
  };

  struct transfer {
    message_number number;
    large_source source;                 ///< Empty once it is withdrawn.
    std::optional<std::uint64_t> next{}; ///< The next offset to send, once pulled on this link.
    std::size_t chunks_lent = 0;
    std::uint64_t landed = 0; ///< As of the last pull.
  };

  void account(std::size_t body_size, std::size_t message_size) noexcept {
    room_ -= frame_bytes(body_size);
    credit_spent_ += frame_bytes(body_size);
    ++sent_;
    counters_->messages_sent.add();
    counters_->sent_bytes.add(message_size);
  }

  [[nodiscard]] std::size_t message_room() const noexcept;
  [[nodiscard]] bool refresh_room(std::size_t needed);
  [[nodiscard]] transfer* find_transfer(message_number number);
  [[nodiscard]] errc verdict(const waiter& entry) const noexcept;
  void release_log();
  void release_source(transfer& ended);
  void retire_transfers(message_number delivered);
  void withdraw(const waiter& entry);
  void apply_reported();

  frame_log log_;
  std::size_t room_ = 0; ///< At most message_room(), and zero while the log may lack memory.
  std::uint64_t credit_spent_ = 0;
  message_number sent_ = 0;
  session_host* host_;
  traffic_counters* counters_;

  status_body reported_{.credit = initial_credit}; ///< The peer's latest.
  message_number delivered_ = 0;
  message_number awaited_ = 0;
  std::uint64_t rejections_ = 0;
  log_position link_floor_ = 0;
  std::size_t copied_bytes_ = 0;
  std::uint64_t resumed_bytes_ = 0; ///< What pulls on new links have shown to have landed.
  bool finished_ = false;

  fifo<waiter> waiting_;
  fifo<transfer> transfers_;
  fifo<control_frame> unlogged_;
};

} // namespace weft::detail
