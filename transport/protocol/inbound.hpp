#pragma once

#include <cstdint>
#include <optional>

#include "base/fifo.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/protocol/outbound.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

/// The receiving half of a session: delivers the message lane in order, and grants its credit.
///
/// A message is handed over where the link put it. One that has to wait, because delivery is held
/// or a large message is ahead of it, is copied to a backlog that the credit bounds. So the link is
/// always read, and replies, acknowledgements and heartbeats never queue behind messages.
/// Functions that take the peer's word give false if it breaks the protocol.
class inbound {
public:
  inbound(std::size_t window_bytes, session_host& host, outbound& replies) noexcept
      : host_{&host}, replies_{&replies}, window_bytes_{window_bytes}, backlog_{2 * window_bytes} {}

  /// Takes the next frame of the message lane.
  [[nodiscard]] bool handle_message(frame_header header, const std::byte* body) {
    credit_used_ += frame_bytes(header.size);
    ++arrived_;
    if ((header.flags & frame_flag::confirm) != 0) {
      awaited_ = std::max(awaited_, arrived_);
    }
    if (header.type == frame_type::message && credit_used_ <= credit_ && !held_ &&
        backlog_.empty() && !finish_arrived_) [[likely]] {
      conclude(header, host_->deliver(header.id, {body, header.size}, nullptr));
      return true;
    }
    return park(header, body);
  }

  [[nodiscard]] bool handle_withdrawal(message_number message);
  void handle_awaited(message_number count) noexcept { awaited_ = std::max(awaited_, count); }

  /// Where a chunk's data goes; empty if its message was withdrawn. The link may write there until
  /// it has reported all of it with chunk_landed(), in one step or several.
  [[nodiscard]] std::optional<mutable_bytes> open_chunk(const bulk_place& place, std::size_t size);
  void chunk_landed(message_number message, std::size_t size);

  /// A large message that has a buffer, and has not been asked for on this link.
  [[nodiscard]] std::optional<bulk_place> poll_pull();

  /// Takes effect before the next message.
  void hold() noexcept { held_ = true; }

  /// Delivers what has waited. Not from inside the session.
  void resume();

  void detach();

  /// Gives memory back if nothing is pending.
  void trim();

  /// Raises the credit to what can be offered now, and gives it.
  [[nodiscard]] std::uint64_t grant_credit() noexcept { return credit_ = available_credit(); }

  [[nodiscard]] std::uint64_t available_credit() const noexcept {
    // A peer that does not take its rejections earns no more of them.
    return replies_->has_unlogged_replies() ? credit_ : credit_freed_ + window_bytes_;
  }

  [[nodiscard]] message_number delivered() const noexcept { return delivered_; }
  [[nodiscard]] message_number awaited() const noexcept { return awaited_; }
  [[nodiscard]] std::uint64_t rejections() const noexcept { return rejections_; }
  [[nodiscard]] std::uint64_t landed_bytes() const noexcept { return landed_bytes_; }
  [[nodiscard]] bool expects_chunks() const noexcept { return !transfers_.empty(); }
  [[nodiscard]] bool idle() const noexcept { return backlog_.empty(); }

  /// The peer's finish has been delivered.
  [[nodiscard]] bool finished() const noexcept { return finished_; }
  [[nodiscard]] bool leaving() const noexcept { return leaving_; }

private:
  enum class stage : std::uint8_t { offered, supplied, rejected, withdrawn };

  struct transfer {
    message_number number;
    message_id id;
    std::uint64_t size;
    stage state = stage::offered;
    errc rejection = errc::none;
    receive_buffer buffer{};
    std::uint64_t opened = 0; ///< The link may be writing between landed and this.
    std::uint64_t landed = 0;
    bool pulled = false;

    [[nodiscard]] bool incomplete() const noexcept {
      return state == stage::offered || (state == stage::supplied && landed < size);
    }
  };

  void conclude(frame_header header, errc outcome) {
    if (outcome != errc::none) [[unlikely]] {
      reject(header.id, outcome);
    }
    ++delivered_;
    credit_freed_ += frame_bytes(header.size);
  }

  [[nodiscard]] bool park(frame_header header, const std::byte* body);
  [[nodiscard]] transfer* find_transfer(message_number number);
  [[nodiscard]] errc deliver_transfer();
  void reject(message_id id, errc why);
  void find_buffers();
  void advance();

  session_host* host_;
  outbound* replies_;
  std::size_t window_bytes_;
  std::uint64_t credit_ = initial_credit;
  std::uint64_t credit_used_ = 0;
  std::uint64_t credit_freed_ = 0;
  message_number arrived_ = 0;
  message_number delivered_ = 0;
  message_number awaited_ = 0;
  std::uint64_t rejections_ = 0;
  std::uint64_t landed_bytes_ = 0;
  bool held_ = false;
  bool out_of_buffers_ = false;
  bool finish_arrived_ = false;
  bool finished_ = false;
  bool leaving_ = false;
  frame_log backlog_;
  fifo<transfer> transfers_; ///< One for each offer in the backlog.
};

} // namespace weft::detail
