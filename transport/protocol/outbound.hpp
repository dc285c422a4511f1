#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/fifo.hpp"
#include "metrics/counters.hpp"
#include "transport/protocol/bulk_out.hpp"
#include "transport/protocol/deferred_out.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/protocol/requests.hpp"

namespace weft::detail {

/// The error that a peer's code stands for. One that a peer has no business giving is `refused`.
[[nodiscard]] errc peer_verdict(std::uint64_t code) noexcept;

/// The same in words. From a peer, `system_error` means that it ran out of memory.
[[nodiscard]] error peer_error(errc verdict);

/// The sending half of a session: the log, the peer's credit, and the operations that wait to hear
/// of delivery. Functions that take the peer's input give false if it breaks the protocol.
class outbound {
public:
  /// Until the window grows.
  static constexpr std::size_t max_operations = 4096;

  outbound(std::size_t window_bytes, session_host& host, bulk_in& incoming_bulk,
           traffic_counters& counters) noexcept
      : log_{window_bytes},
        base_window_bytes_{window_bytes},
        host_{&host},
        counters_{&counters},
        bulk_{host},
        requests_{*this, incoming_bulk, host} {}

  // Accepting work.

  /// Logs a small operation, whose payload `fill` writes. Empty if there is no credit or room. If
  /// `tracked`, call track() next. If anything throws, nothing has changed.
  template <class Fill>
  [[nodiscard]] std::optional<logged_at> write(frame_header header, const_bytes operation_header,
                                               bool tracked, std::size_t payload_bytes,
                                               const Fill& fill) {
    header.size = static_cast<std::uint32_t>(operation_header.size() + payload_bytes);
    auto* body = !tracked || can_track() ? reserve(header.size) : nullptr;
    if (body == nullptr) {
      return std::nullopt;
    }
    if (tracked) {
      prepare_to_track(header.kind());
      header.flags |= is_request(header.kind()) ? std::uint8_t{0} : frame_flag::confirm;
    }
    fill(mutable_bytes{copy_bytes(body, operation_header), payload_bytes});
    return commit(header, payload_bytes);
  }

  /// The same for a large one, which the peer then asks for. `source` is moved from if it is
  /// logged.
  [[nodiscard]] std::optional<logged_at> write_rendezvous_request(frame_header header,
                                                                  const_bytes operation_header,
                                                                  bool tracked,
                                                                  large_source& source);

  /// Whether write_rendezvous_request() would succeed; `copied` if weft is to own the bytes.
  [[nodiscard]] bool can_request_rendezvous(std::size_t operation_header_size, bool copied);

  [[nodiscard]] bool can_track() const noexcept {
    return waiting_.size() + flushes_.size() + requests_.size() + host_->unreported() <
           max_operations * growth_;
  }

  /// Keeps the operation that was just logged until it ends, and gives it to be filled in at once.
  [[nodiscard]] operation& track(logged_at place, operation_kind kind);

  void track(logged_at place, operation&& waiting) {
    if (waiting.tracked()) {
      track(place, waiting.kind) = std::move(waiting);
    }
  }

  /// Needs can_track(). It completes at the next complete_delivered() if nothing is pending.
  void flush(operation&& waiting);

  /// Has the peer report at once when all that was logged is delivered.
  void await_all() noexcept { awaited_ = sent_; }
  /// Whether any one operation would be accepted.
  [[nodiscard]] bool writable() const noexcept;

  /// No message follows.
  void finish(bool leaving);

  // The reply lane. These need no credit: they are logged now, or when there is room and memory.

  void reply(const control_frame& frame);

  /// `fill` writes `size` bytes, which are at most max_small_answer_bytes.
  template <class Fill>
  void give_answer(message_number request, errc status, std::size_t size, const Fill& fill) {
    const auto header = frame_header{frame_type::answer, 0, static_cast<message_id>(status),
                                     static_cast<std::uint32_t>(sizeof request + size)};
    log_reply(header, [&](std::byte* body) {
      store(body, request);
      fill(body + sizeof request);
    });
  }

  void refuse_request(message_number request, errc why);
  void give_large_answer(message_number request, large_source source);

  /// Refuses the gets whose memory the host has asked back. With `spare_last_reads` it leaves those
  /// that the peer may have read whole, and says whether there are any.
  bool take_back(bool spare_last_reads);

  // The peer's input.

  [[nodiscard]] bool handle_status(const status_body& status);
  [[nodiscard]] bool handle_rejection(frame_header header, const outcome_body& outcome);
  [[nodiscard]] bool handle_deferral(message_number message);
  [[nodiscard]] bool handle_resolution(const outcome_body& outcome);

  // For the link.

  [[nodiscard]] frame_log& log() noexcept { return log_; }
  [[nodiscard]] bulk_out& bulk() noexcept { return bulk_; }

  /// The link has no more use for the log before `position`.
  void sent_through(log_position position);

  void attach(mapping memory, std::size_t log_capacity, traffic_counters& counters);
  void detach();

  /// Gives the log that capacity, if it can have it now. The link has no pointer into the log.
  void fit_log(std::size_t capacity) noexcept {
    if (capacity != log_.capacity() && log_.resize(capacity)) {
      room_ = 0;
      release_log();
    }
  }

  /// Scales the limits on operations in flight to a window of that size.
  void scale_limits(std::size_t window_bytes) noexcept {
    growth_ = std::clamp<std::size_t>(window_bytes / base_window_bytes_, 1, max_growth);
  }

  [[nodiscard]] std::size_t growth() const noexcept { return growth_; }

  /// From now on, the frame of a loan says what it is.
  void allow_loans() noexcept { peer_borrows_ = true; }

  // For a link that carries operations out by itself.

  /// Until detach().
  void set_rma_offload(const rma_offload& link) noexcept { rma_offload_ = &link; }

  /// The plan of the transfer that was logged with this number. Null if it has ended.
  [[nodiscard]] const transfer_plan* plan_of(message_number transfer);

  /// No link has sent any of the log from here on.
  [[nodiscard]] log_position unsent_from() const noexcept { return unsent_from_; }

  /// Whether a put before `operation` has failed, and takes that along.
  [[nodiscard]] bool follows_failed_put(message_number operation) const noexcept;

  /// Whether a NIC atomic may be logged. Nothing at the target orders it, and it must not wait in
  /// the log, where replies would queue behind it. If not, the peer is asked to report.
  [[nodiscard]] bool admits_nic_atomic(bool fenced);

  /// Whether the peer has applied every put that was logged. If not, it is asked to report.
  [[nodiscard]] bool puts_have_landed() noexcept {
    awaited_ = delivered_ < puts_end_ ? std::max(awaited_, puts_end_) : awaited_;
    return delivered_ >= puts_end_;
  }

  /// A put's bytes have landed. It completes, unless the peer has yet to report it to its host.
  void put_landed(message_number put, bool completes);

  /// The peer's NIC has refused a put. The link is gone.
  void refuse_put(logged_at put, const error& why);

  // Ending operations.

  /// Drops the link if that is carrying the operation out.
  void reclaim(message_number operation);

  /// The failure of `put` is acknowledged by the operation that was logged as `ack`.
  void note_put_error_ack(message_number put, message_number ack);

  [[nodiscard]] requests& asked() noexcept { return requests_; }

  void complete_delivered() {
    if (!waiting_.empty() || !flushes_.empty()) {
      complete_waiters();
    }
  }

  /// `not_sent` or `outcome_unknown`, for an operation that is given up now.
  [[nodiscard]] errc verdict(logged_at place) const noexcept;

  /// Why an overdue operation requires the session to end, or `none`.
  [[nodiscard]] errc forbidden_gap(time_point now) const;

  /// A deferred message has been cancelled, and is overdue from now on.
  void note_cancelled(message_number deferred) { deferred_.note_cancelled(deferred); }

  /// Fails what is overdue, and gives the earliest deadline left.
  [[nodiscard]] time_point expire(time_point now);

  /// Fails all that waits. The link is gone.
  void abort(const error& cause);

  /// Gives memory back if nothing is pending.
  void trim();

  [[nodiscard]] message_number sent() const noexcept { return sent_; }
  [[nodiscard]] message_number delivered() const noexcept { return delivered_; }
  [[nodiscard]] message_number awaited() const noexcept { return awaited_; }
  [[nodiscard]] operation_kind last_kind() const noexcept { return last_kind_; }
  [[nodiscard]] std::uint64_t credit_bytes() const noexcept {
    return reported_.credit - credit_spent_;
  }
  /// What the peer has yet to acknowledge or to ask for.
  [[nodiscard]] std::uint64_t backlog_bytes() const noexcept {
    return log_.tail() - log_.head() + bulk_.rendezvous_bytes();
  }
  [[nodiscard]] std::uint64_t unconfirmed() const noexcept;
  [[nodiscard]] std::size_t open_requests() const noexcept { return requests_.size(); }
  /// Changes whenever the peer's host takes an operation, or its link takes part of a large one.
  [[nodiscard]] std::uint64_t taken() const noexcept { return delivered_ + bulk_.sent_bytes(); }
  [[nodiscard]] std::uint64_t progress() const noexcept {
    return reported_.received + reported_.delivered + bulk_.resumed_bytes();
  }
  [[nodiscard]] bool has_unlogged_replies() const noexcept { return !unlogged_.empty(); }
  [[nodiscard]] bool finished() const noexcept { return finished_; }

  /// Every operation has its result, and the peer has taken every large answer.
  [[nodiscard]] bool all_done() const noexcept {
    return delivered_ == sent_ && requests_.size() == 0 && bulk_.empty() && deferred_.size() == 0;
  }
  [[nodiscard]] bool idle() const noexcept {
    return all_done() && log_.empty() && unlogged_.empty();
  }

private:
  struct waiter {
    operation op;    ///< Empty once it has expired.
    logged_at place; ///< For a flush: the number of the first operation after it.
  };

  struct failed_put {
    message_number put;
    message_number put_error_ack = ~message_number{0};
  };

  struct unlogged_reply {
    frame_header header;
    std::vector<std::byte> body;
  };

  /// Where to write a frame's body, or null if there is no credit or room.
  [[nodiscard]] std::byte* reserve(std::size_t size) {
    const auto needed = frame_bytes(size);
    return needed <= room_ || refresh_room(needed) ? log_.next_body() : nullptr;
  }

  /// Sends what was written at reserve(). `payload_bytes` is for the counters.
  logged_at commit(frame_header header, std::size_t payload_bytes) noexcept {
    const auto place = logged_at{sent_++, log_.tail()};

    last_kind_ = header.kind();
    puts_end_ = last_kind_ == operation_kind::put ? sent_ : puts_end_;
    log_.commit(header);
    // A peer on this host has read these lines a lap ago, and each store would wait for its core.
    prefetch_to_write(log_.next_body(), 1024);
    room_ -= frame_bytes(header.size);
    credit_spent_ += frame_bytes(header.size);
    WEFT_ASSERT(!finished_ && credit_spent_ <= reported_.credit);
    auto& counted = counters_->operations[header.kind()];
    counted.sent.add();
    counted.sent_bytes.add(payload_bytes);
    return place;
  }

  /// Before the operation is logged, so that track() cannot fail with its frame on its way.
  void prepare_to_track(operation_kind kind) {
    is_request(kind) ? requests_.make_room() : waiting_.make_room();
  }

  template <class Fill>
  void log_reply(frame_header header, const Fill& fill) {
    room_ = 0;
    if (unlogged_.empty() && log_.room() >= frame_bytes(header.size) && log_.try_prepare())
        [[likely]] {
      fill(log_.next_body());
      log_.commit(header);
      return;
    }
    auto body = std::vector<std::byte>(header.size);
    fill(body.data());
    unlogged_.push({header, std::move(body)});
  }

  [[nodiscard]] std::size_t message_room() const noexcept;
  [[nodiscard]] bool refresh_room(std::size_t needed);
  [[nodiscard]] bool has_room_for_rendezvous(bool copied) const noexcept;
  [[nodiscard]] time_point expire_among(fifo<waiter>& waiters, time_point now);
  [[nodiscard]] operation* find_waiting(message_number number);
  void fail_put(message_number put);
  [[nodiscard]] std::optional<operation> take_exception(message_number message, message_id id);
  [[nodiscard]] time_point expire_deferred(time_point now);
  void release_log();
  void retire_rendezvous(message_number delivered);
  void send_cancel(const waiter& entry);
  void apply_reported();
  void complete_waiters();

  frame_log log_;
  std::size_t room_ = 0; ///< At most message_room(), and zero while the log may lack memory.
  std::size_t base_window_bytes_;
  std::size_t growth_ = 1;
  std::uint64_t credit_spent_ = 0;
  message_number sent_ = 0;
  operation_kind last_kind_ = operation_kind::message;
  session_host* host_;
  traffic_counters* counters_;

  status_body reported_{.credit = initial_credit}; ///< The peer's latest.
  message_number delivered_ = 0;
  message_number awaited_ = 0;
  message_number puts_end_ = 0; ///< Every put comes before this.
  std::uint64_t rejections_ = 0;
  log_position link_floor_ = 0;
  log_position unsent_from_ = 0;
  const rma_offload* rma_offload_ = nullptr;
  bool finished_ = false;
  bool peer_borrows_ = false;

  fifo<waiter> waiting_;
  fifo<waiter> flushes_;
  fifo<message_number> rendezvous_; ///< Not yet delivered, cancelled ones included.
  fifo<unlogged_reply> unlogged_;
  std::vector<failed_put> failed_puts_; ///< Until their acknowledgements are delivered.
  bulk_out bulk_;
  deferred_out deferred_;
  requests requests_;
};

} // namespace weft::detail
