#pragma once

#include <memory>
#include <optional>

#include "runtime/session/latency_sampler.hpp"
#include "runtime/session/negotiated_link.hpp"
#include "runtime/shard/actor_context.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/protocol/liveness.hpp"

namespace weft::detail {

class session_state;

/// The endpoint actor's fast path: it keeps the session's link polled, flushed and watched over.
/// Readiness and sends activate it directly, with no message.
///
/// The first send of a turn is flushed at once, so a lone message never waits. Those after it
/// gather until the turn ends or a batch is full.
class link_driver final : poller, waker, postponed {
public:
  link_driver(session_state& state, actor_context& self);
  ~link_driver() override;

  /// Retires the old link, if any, and attaches the session to the agreed one.
  void start(negotiated_link agreed);

  /// The session has new frames.
  void sent() {
    if (live_ && (!is_linked() || log_->tail() - log_->published() >= batch_bytes_)) {
      if (!asleep_) {
        link_->publish();
      }
      flush_batch();
    } else if (!live_) {
      measure_soon();
    }
  }

  /// As sent(), for a large operation. One that a handler starts leaves when the handler has
  /// returned, with the status for what the handler got: on TCP that spares a packet.
  void sent_large();

  /// After anything else has changed the session: sends what that caused.
  void flush();

  /// Delivers what has waited for the host_gate, and sends what that caused.
  void resume();

  /// Halts the link, even from inside it, and tells the actor, which then calls reap().
  void drop(const error& why);

  /// Ends the gets of memory that the host has revoked, and has the link recall its keys to that.
  /// If only the news that the peer has read all of a get is missing, that is waited for as a key
  /// is, since ending the get would cost the link.
  void take_back();

  /// The endpoint's time-outs have changed.
  void apply_timeouts();

  /// Destroys a link that was dropped.
  [[nodiscard]] std::optional<link_failed> reap();

  /// Destroys the link, dropped or not.
  void end_session();

  /// Has the actor sent session_changed after each of the link's activities from now on.
  void watch_closely() noexcept { watching_ = true; }

  [[nodiscard]] bool drained() const noexcept { return !live_ || link_->drained(); }
  [[nodiscard]] bool came_from(attempt_id attempt) const noexcept { return attempt == attempt_; }

private:
  bool poll() override;
  bool park() override;
  void on_ready() override;
  void wake_by(time_point deadline) override;
  [[nodiscard]] time_point now() const noexcept override { return self_->loop().now(); }
  void run_postponed() override;

  template <class Work>
  void guarded(const Work& work);

  void close();
  void measure();
  void measure_soon();
  [[nodiscard]] duration idle_interval() const noexcept;
  void flush_now();
  void flush_batch();
  void after_input();
  void wake_up();
  void check_liveness();
  void halt() noexcept;

  session_state* state_;
  actor_context* self_;
  std::unique_ptr<link> link_;
  const frame_log* log_ = nullptr;
  std::size_t batch_bytes_ = 0;
  bool live_ = false;
  bool asleep_ = false;  ///< It is not being polled.
  bool reading_ = false; ///< The link is handing its input to the session.
  bool ticking_ = false; ///< The liveness timer is set for a busy link.
  bool watching_ = false;
  bool probes_first_ = false;
  time_point clock_due_; ///< When the peer is next to be told this side's clock.
  std::uint64_t heard_count_ = 0;
  std::optional<liveness> liveness_;
  timer tick_;
  timer alarm_; ///< For the link.
  timer measuring_;
  timer last_reads_due_; ///< Ends the wait for revoked gets that the peer may have read whole.
  latency_sampler sampler_;

  std::shared_ptr<nic_loan> loan_;
  attempt_id attempt_{};
  transport kind_ = transport::none;
  time_point started_at_;
  std::uint64_t progress_at_start_ = 0;
  std::uint64_t progress_at_tick_ = 0;
  std::uint64_t input_at_tick_ = 0;
  std::optional<link_failed> loss_;
};

} // namespace weft::detail
