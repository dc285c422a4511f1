#pragma once

#include <boost/intrusive/set.hpp>

#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/session/delivery.hpp"
#include "transport/protocol/outbound.hpp"

namespace weft::detail {

/// The operations that a shard has taken from an endpoint's submission_queue, in their order, until
/// the session has room for them. What it does for one operation costs the same however many wait.
/// Shard thread only.
class send_backlog {
public:
  send_backlog(endpoint_state& endpoint, delivery& host) noexcept
      : endpoint_{&endpoint}, queue_{&endpoint.queue()}, host_{&host} {}

  /// Takes what has been submitted.
  void take() noexcept { adopt(queue_->take()); }

  /// The operation there, if it is still queued, is overdue from now on.
  void note_cancelled(const queue_position& position) noexcept;
  /// Writes what fits into `out`, which is null while there is no session to take it. It stops at
  /// an operation that is overdue.
  void drain_into(outbound* out);

  /// Ends those that were not to wait for a link, if there is none.
  void fail_those_that_fail_fast();

  /// Ends waits for room, for as long as their callbacks leave some.
  void wake_writable_waits(const outbound& out);

  /// When expire() next has work; the past if something is cancelled.
  [[nodiscard]] time_point next_deadline() const noexcept;

  /// Why an overdue operation requires the session to end, or `none`.
  [[nodiscard]] errc forbidden_gap(time_point now) const;

  /// Fails what is overdue.
  void expire(time_point now);

  /// For a session that has ended. First shut() closes the gate with `gate`, which may be empty.
  /// Then abort() fails what was queued for that session, and gives the number of its messages.
  void shut(const error& gate) noexcept { adopt(queue_->end_session(gate)); }
  std::uint64_t abort(const error& cause, const error& gate);

  /// Empties it, for submission_queue::move_to.
  [[nodiscard]] operation_list hand_over() noexcept;

  /// Whether anything that was taken waits.
  [[nodiscard]] bool is_waiting() const noexcept {
    return !waiting_.empty() || !writable_waits_.empty();
  }
  /// Whether all that was accepted for this session has entered it.
  [[nodiscard]] bool is_drained() const { return waiting_.empty() && !queue_->has_arrivals(); }
  [[nodiscard]] std::size_t weight_bytes() const noexcept { return weight_bytes_; }
  [[nodiscard]] bool has_operations() const noexcept { return !waiting_.empty(); }

private:
  struct position_of {
    using type = queue_position;
    const type& operator()(const queued_operation& entry) const noexcept { return entry.position; }
  };

  void adopt(operation_list arrived) noexcept;
  [[nodiscard]] operation_list& list_of(const queued_operation& entry) noexcept;
  [[nodiscard]] bool write(outbound& out, queued_operation& entry);
  [[nodiscard]] std::optional<logged_at> write_frames(outbound& out, queued_operation& entry);
  [[nodiscard]] bool waits_for_gets(frame_header header) const noexcept;
  [[nodiscard]] bool write_batch(outbound* out, queued_operation& batch);
  [[nodiscard]] bool take_credit(queued_operation& entry);
  /// If it is the bound queue that lacks a place, the endpoint is woken later.
  [[nodiscard]] bool has_credit();
  [[nodiscard]] time_point now() const noexcept { return endpoint_->loop().events().now(); }
  void note_failed_put(queued_operation& entry) noexcept;
  void finish(queued_operation& entry, const result<>& outcome);
  void remove(queued_operation& entry) noexcept;
  void release();

  endpoint_state* endpoint_;
  submission_queue* queue_;
  delivery* host_;
  operation_list waiting_;
  operation_list for_next_session_;
  operation_list writable_waits_;
  operation_list spent_;
  boost::intrusive::set<queued_operation, boost::intrusive::key_of_value<position_of>,
                        boost::intrusive::constant_time_size<false>>
      by_deadline_;  ///< Those with a deadline or a stop token.
  queue_load freed_; ///< Since the last release().
  std::size_t weight_bytes_ = 0;
  bool may_fail_fast_ = false; ///< One that does has been taken since the last look.
  std::uint64_t last_place_ = 0;
  bool has_session_ = false;
};

} // namespace weft::detail
