#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "actors/endpoint/resync_pass.hpp"
#include "actors/endpoint/submissions.hpp"
#include "base/failure.hpp"

namespace weft::detail {

/// The bounded queue in front of an endpoint's session, and the gate that refuses new work.
///
/// Work waits here if it comes from another thread, before there is a session, or behind other work
/// that waits. It is accepted once it is here: the message that tells the endpoint actor is only an
/// announcement, and may be lost with a mailbox.
class intake {
public:
  /// Work is accepted while the queue weighs less than this.
  static constexpr std::size_t limit_bytes = std::size_t{128} << 10U;
  static constexpr std::size_t max_waits = 4096;

  enum class admission : std::uint8_t {
    first,    ///< Taken, and the caller has to announce the batch.
    followed, ///< Taken into a batch that is announced already.
    moved,    ///< See move_to().
  };

  /// Operations that waited, for the caller to fail.
  struct leftovers {
    submissions work;
    std::vector<operation> writers;
  };

  // Any thread.

  /// False if the shard's own sends may go straight to the session.
  [[nodiscard]] bool detour() const noexcept {
    // Relaxed: a thread sees its own pushes, and is promised no order against another's.
    return detour_.load(std::memory_order_relaxed);
  }

  /// Has `add` put work in, if the gate is open and the queue weighs less than `limit`.
  template <class Add>
  [[nodiscard]] result<admission> push(const caller_handle& caller, std::size_t limit,
                                       const Add& add) {
    const auto lock = std::scoped_lock{mutex_};
    auto verdict = judge(caller, incoming_.weight() + waiting_weight_ < limit);
    if (verdict == admission::followed) {
      add(incoming_);
      verdict = batch();
    }
    return verdict;
  }

  /// What a push would say now, with nothing to announce.
  [[nodiscard]] result<admission> has_room(const caller_handle& caller);

  /// Has a bound of its own, so that a sender that has filled the queue can wait for it to empty.
  [[nodiscard]] result<admission> push_flush(const caller_handle& caller, operation& flush);

  [[nodiscard]] result<admission> push_writer(const caller_handle& caller, operation& writer,
                                              std::size_t limit = max_waits);

  /// Refuses work with `why`. A gate that is `closed` stays so, with a newer reason at most.
  void shut(const error& why);

  /// Opens a gate that a reset has shut, unless `caller` has the pass for an earlier one.
  void acknowledge_reset(const caller_handle& caller);

  [[nodiscard]] reset_number last_reset();

  // The endpoint's shard.

  /// Takes the announced batch, and gives its earliest deadline.
  [[nodiscard]] time_point take();

  /// Moves what fits into `out`, which is null while there is no session to take it.
  void drain_into(outbound* out, const std::function<time_point()>& clock);

  /// Completes the waits for room that are over. `has_credit` speaks for the endpoint's binding.
  void wake_writers(const outbound& out, session_host& host,
                    const std::function<bool()>& has_credit);

  /// Goes behind all that has been accepted, whatever the gate and the limit say. See session_host.
  [[nodiscard]] admission push_absolution(std::shared_ptr<const message_number> put);

  [[nodiscard]] errc forbidden_gap(time_point now) const { return waiting_.forbidden_gap(now); }

  /// Fails what is overdue, and gives the earliest deadline left.
  [[nodiscard]] time_point expire(time_point now, session_host& host);

  /// Whether work or writers that were taken wait for the session to have room.
  [[nodiscard]] bool waiting() const noexcept { return !waiting_.empty() || !writers_.empty(); }
  [[nodiscard]] bool empty();
  [[nodiscard]] std::size_t weight() const noexcept { return waiting_.weight(); }

  /// For a session that has ended: shuts the gate with `why` and empties the queue, in one step.
  [[nodiscard]] leftovers evict(const error& why);

  /// Hands everything to the endpoint that this one turned out to be, and calls `publish` before
  /// any later push learns of it. False, with nothing changed, if that one is closing.
  [[nodiscard]] bool move_to(intake& heir, const std::function<void()>& publish);

  /// Gives memory back if nothing waits.
  void trim();

private:
  [[nodiscard]] result<admission> judge(const caller_handle& caller, bool room) const {
    if (moved_) {
      return admission::moved;
    }
    if (is_shut_to(caller)) {
      return tl::unexpected{gate_};
    }
    return room ? result<admission>{admission::followed} : fail(errc::would_block);
  }

  [[nodiscard]] bool is_shut_to(const caller_handle& caller) const noexcept {
    return gate_ && (gate_.code() != errc::session_reset || resync_pass::in(caller) != last_reset_);
  }

  [[nodiscard]] admission batch() noexcept {
    if (!detour()) {
      update_detour();
    }
    return std::exchange(announced_, true) ? admission::followed : admission::first;
  }

  void update_detour() noexcept;
  void note_waiting() noexcept;
  void gather();

  std::atomic<bool> detour_{true};
  submissions waiting_;
  std::vector<operation> writers_;

  alignas(64) std::mutex mutex_;
  submissions incoming_;
  std::vector<operation> incoming_writers_;
  std::size_t waiting_weight_ = 0;
  std::size_t waiting_operations_ = 0;
  std::size_t writer_count_ = 0;
  error gate_;
  reset_number last_reset_{};
  bool announced_ = false;
  bool has_session_ = false;
  bool moved_ = false;
};

} // namespace weft::detail
