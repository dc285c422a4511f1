#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "transport/protocol/handshake.hpp"
#include "transport/protocol/inbound.hpp"
#include "transport/protocol/outbound.hpp"

namespace weft::detail {

/// What two endpoints have said to each other, which outlives any one link. It does no I/O and
/// reads no clock: a link hands it frames, and asks it for frames to send.
///
/// A new link replays the log from the last acknowledged position, and the receiver drops what it
/// has seen. So a message is delivered once and in order however often the link is replaced.
class session {
public:
  session(std::size_t window_bytes, session_host& host, operation_target& target,
          traffic_counters& counters) noexcept
      : incoming_bulk_{host},
        out_{window_bytes, host, incoming_bulk_, counters},
        in_{window_bytes, host, target, out_, incoming_bulk_},
        host_{&host},
        target_{&target},
        counters_{&counters} {}
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session() = default;

  [[nodiscard]] outbound& out() noexcept { return out_; }
  [[nodiscard]] const outbound& out() const noexcept { return out_; }
  [[nodiscard]] inbound& in() noexcept { return in_; }
  [[nodiscard]] const inbound& in() const noexcept { return in_; }

  [[nodiscard]] operation_target& target() noexcept { return *target_; }
  [[nodiscard]] traffic_counters& counters() noexcept { return *counters_; }

  /// Before the first link. Without it, the session speaks version 1 with no features.
  void speak(const negotiated_protocol& agreed) noexcept;

  [[nodiscard]] bool has(std::uint64_t feature) const noexcept { return protocol_.has(feature); }

  /// Starts on a new link. The log moves into `log_memory` if the link lends some, which has
  /// `log_capacity`, or without that the log's own.
  void attach(std::uint64_t epoch, mapping log_memory, traffic_counters& counters,
              std::size_t log_capacity = 0);

  // A link says what it can do just after attach(). Each holds until detach().

  void set_carrier(chunk_carrier& link) noexcept;

  /// Does nothing if the peer lacks the feature.
  void set_mapper(region_mapper& link) noexcept;
  [[nodiscard]] region_mapper* mapper() const noexcept { return mapper_; }

  /// For a link on a long path: sets this side's window for receiving, and lets the log follow the
  /// peer's up to `max_bytes`.
  void set_window(std::size_t bytes, std::size_t max_bytes) noexcept;

  /// Such a link calls this when it has no pointer into the log.
  void fit_log() noexcept { out_.fit_log(send_window_bytes()); }

  /// The link has stopped touching memory.
  void detach();

  [[nodiscard]] bool linked() const noexcept { return linked_; }

  /// Has the host drop the link. Always false, so that a caller can return it as "stop".
  bool break_link(const error& why);

  /// The same, for a peer that broke the protocol by sending `what`.
  bool violation(std::string_view what);

  /// Takes any well-formed frame but a chunk. False if the link is gone and must stop reading.
  [[nodiscard]] bool handle_frame(frame_header header, const std::byte* body) {
    if (header.type == frame_type::message && cursor_ == received_) [[likely]] {
      if (!in_.handle_message(header, body)) [[unlikely]] {
        return violation("a message without credit, or after its last");
      }
      // Only now, because on shared memory acknowledging a frame lets the peer overwrite it.
      cursor_ = received_ += frame_bytes(header.size);
      return linked_;
    }
    return handle_other(header, body);
  }

  /// A chunk begins. Gives where its data goes, or nothing if it has cost the link.
  [[nodiscard]] std::optional<chunk_room> open_chunk(const incoming_chunk& chunk);

  /// The same for the rest of a chunk that has begun. A room is good until the session or the host
  /// next runs, unless it is lent to a card, which then keeps it until chunk_landed().
  [[nodiscard]] std::optional<chunk_room> room_for(const incoming_chunk& rest);
  void lend_to_card(transfer_id id, std::size_t size) noexcept {
    incoming_bulk_.find(id)->lent_to_card += size;
  }

  /// The start of a room has been written.
  void chunk_landed(transfer_id id, std::size_t size);

  /// The peer has taken a chunk back, so the rest of that transfer is of no use.
  void chunk_voided(transfer_id id) noexcept { incoming_bulk_.skip_chunks_of(id); }

  /// Whether the transfer's chunks have a buffer to land in.
  [[nodiscard]] bool has_buffer_for(transfer_id id) noexcept {
    return incoming_bulk_.find(id) != nullptr;
  }
  void set_chunk_window(std::uint64_t bytes) noexcept { incoming_bulk_.set_window(bytes); }
  [[nodiscard]] bool expects_chunks() const noexcept { return !incoming_bulk_.empty(); }

  /// Whether the peer's start frame has come on this link.
  [[nodiscard]] bool started() const noexcept { return cursor_ != not_started; }

  /// For a link that can seek: passes over the replayed frames that were received before, and
  /// gives the position of the first new one. Needs started().
  [[nodiscard]] log_position skip_duplicates() noexcept;

  /// The next unnumbered frame to send, other than a chunk. The first precedes all else on a link.
  [[nodiscard]] std::optional<control_frame> poll_control() {
    return has_control() ? next_control() : std::nullopt;
  }
  [[nodiscard]] bool has_control() const noexcept {
    return status_due() || incoming_bulk_.may_clear_to_send() || window_owed_ || clock_owed_;
  }

  /// Has a status sent that asks for one back.
  void probe() noexcept { owe_status(frame_flag::probe); }

  /// Has a status sent that asks for nothing.
  void send_heartbeat() noexcept { owe_status(0); }

  /// Has the peer told what this side's clock reads. See peer_clock.
  void send_clock(std::uint64_t reading, bool afresh) noexcept {
    if (has(feature::deadlines)) {
      clock_owed_ = reading;
      clock_is_afresh_ = clock_is_afresh_ || afresh;
    }
  }

  /// Has the peer told that this side's runtime is leaving, on this link and on each later one.
  void announce_drain() noexcept {
    is_draining_ = true;
    owe_status(0);
  }

  /// Has the peer, who does the dialling, told that a better link may be had now.
  void announce_new_port() noexcept { owe_status(frame_flag::new_port); }

  /// Whether the peer has said that since the last call.
  [[nodiscard]] bool take_new_port() noexcept {
    const bool said = peer_said(frame_flag::new_port);
    peer_flags_ &= static_cast<std::uint8_t>(~frame_flag::new_port);
    return said;
  }

  /// Has the peer told that this side gives the session up.
  void announce_abort(bool leaving) noexcept {
    owe_status(leaving ? frame_flag::aborted | frame_flag::leaving : frame_flag::aborted);
  }

  /// Both sides have finished, every operation of this side's has its result, and no reply is owed.
  [[nodiscard]] bool settled() const noexcept {
    return out_.finished() && in_.finished() && out_.all_done() && in_.deferred().empty() &&
           !target_->owes_replies();
  }

  /// Ending the session now would lose nothing that this side knows of.
  [[nodiscard]] bool is_quiet() const noexcept {
    return out_.unconfirmed() == 0 && out_.open_requests() == 0 && !out_.has_unlogged_replies() &&
           out_.backlog_bytes() <= (out_.finished() ? header_bytes : 0) && in_.idle() &&
           in_.deferred().empty() && !target_->owes_replies();
  }

  [[nodiscard]] bool peer_settled() const noexcept { return peer_said(frame_flag::settled); }
  [[nodiscard]] bool peer_aborted() const noexcept { return peer_said(frame_flag::aborted); }
  [[nodiscard]] bool peer_leaving() const noexcept {
    return in_.leaving() || peer_said(frame_flag::leaving);
  }

  /// Grows whenever the session moves forward, and not with heartbeats or replays.
  [[nodiscard]] std::uint64_t progress() const noexcept {
    return received_ + incoming_bulk_.landed_bytes() + out_.progress();
  }

  /// Grows whenever anything is delivered or lands.
  [[nodiscard]] std::uint64_t consumed() const noexcept {
    return in_.delivered() + incoming_bulk_.landed_bytes();
  }
  /// For a link that has read bytes which do not make a whole frame yet.
  void note_partial_input() noexcept { ++partial_inputs_; }

  /// Changes whenever anything comes from the peer, except a whole status.
  [[nodiscard]] std::uint64_t input_count() const noexcept {
    return cursor_ + incoming_bulk_.landed_bytes() + partial_inputs_;
  }

  /// Changes whenever anything comes from the peer.
  [[nodiscard]] std::uint64_t heard_count() const noexcept { return input_count() + statuses_; }

  /// One side or the other has begun to end the session.
  [[nodiscard]] bool ending() const noexcept {
    return in_.finished() || out_.finished() ||
           peer_said(frame_flag::aborted | frame_flag::leaving);
  }

  /// Either side is waiting for the other.
  [[nodiscard]] bool busy() const noexcept {
    return !out_.idle() || !in_.idle() || in_.deferred().is_fetching() || out_.finished();
  }

private:
  /// Acknowledgements that nobody is waiting for go once for this many bytes. Even the smallest
  /// window then has room for the largest frame, so holding one back never stalls the sender.
  static constexpr std::uint64_t lazy_report_bytes = min_window_bytes / 4;
  static constexpr log_position not_started = ~log_position{0};

  [[nodiscard]] bool status_due() const noexcept {
    return status_owed_ || received_ - told_.received >= lazy_report_bytes ||
           in_.available_credit() - told_.credit >= lazy_report_bytes ||
           (told_.delivered < in_.awaited() && told_.delivered < in_.delivered()) ||
           told_.awaited < out_.awaited() || (settled() && !told_settled_);
  }

  [[nodiscard]] std::size_t send_window_bytes() const noexcept {
    return std::clamp(peer_window_bytes_, in_.base_window_bytes(), max_window_bytes_);
  }

  [[nodiscard]] bool peer_said(std::uint8_t flag) const noexcept {
    return (peer_flags_ & flag) != 0;
  }

  void owe_status(std::uint8_t flags) noexcept {
    status_owed_ = true;
    status_flags_ |= flags;
  }

  [[nodiscard]] bool handle_other(frame_header header, const std::byte* body);
  [[nodiscard]] bool handle_start(const start_body& start);
  [[nodiscard]] bool handle_status(std::uint8_t flags, const status_body& status);
  [[nodiscard]] bool handle_window(std::uint64_t bytes);
  void scale_limits() noexcept;
  [[nodiscard]] bool handle_numbered(frame_header header, const std::byte* body);
  [[nodiscard]] bool handle_reply(frame_header header, const std::byte* body);
  [[nodiscard]] bool was_announced(transfer_id id, bool by_this_side) const noexcept;
  [[nodiscard]] std::optional<control_frame> next_control();

  bulk_in incoming_bulk_;
  outbound out_;
  inbound in_;
  session_host* host_;
  operation_target* target_;
  traffic_counters* counters_;
  negotiated_protocol protocol_;
  region_mapper* mapper_ = nullptr;
  std::size_t peer_window_bytes_ = 0;
  std::size_t max_window_bytes_ = in_.base_window_bytes(); ///< On this link.
  log_position received_ = 0;
  log_position cursor_ = not_started; ///< Of the next numbered frame on this link.
  std::uint64_t epoch_ = 0;
  log_position first_position_ = 0; ///< Where this link's replay begins.
  std::uint64_t statuses_ = 0;
  std::uint64_t partial_inputs_ = 0;
  status_body told_;
  std::uint8_t status_flags_ = 0; ///< For the next status.
  std::uint8_t peer_flags_ = 0;   ///< Of all of the peer's.
  bool linked_ = false;
  bool start_owed_ = false;
  bool status_owed_ = false;
  bool told_settled_ = false;
  bool window_owed_ = false;
  bool is_draining_ = false;
  bool clock_is_afresh_ = false;
  std::optional<std::uint64_t> clock_owed_;
};

} // namespace weft::detail
