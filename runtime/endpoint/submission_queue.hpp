#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "base/failure.hpp"
#include "runtime/endpoint/gate_pass.hpp"
#include "runtime/endpoint/queued_operation.hpp"

namespace weft::detail {

/// What an operation does if there is no room for it.
enum class when_full : std::uint8_t { refuse, wait };

/// The way into an endpoint for operations that cannot be written at once, and the gate that
/// refuses new ones. Any thread.
///
/// An operation comes here from another thread, before there is a session, or behind another that
/// waits. It is accepted once it is here: the message that tells the endpoint actor may be lost
/// with a mailbox. The shard takes operations over into its send_backlog, and they count against
/// the limit until that releases them.
class submission_queue {
public:
  static constexpr std::size_t limit_bytes = std::size_t{128} << 10U;
  static constexpr std::size_t max_waits = 4096; ///< For flushes, and for waits for room.

  enum class admission : std::uint8_t {
    first,    ///< Taken, and the caller has to announce that to the actor.
    followed, ///< Taken behind one that is announced already.
    moved,    ///< See move_to().
  };

  struct request {
    const caller_handle* caller = nullptr; ///< Null for weft's own, which no gate stops.
    queued_form form = queued_form::small;
    when_full style = when_full::refuse;
    std::size_t limit = limit_bytes;
    const std::shared_ptr<binding_side>* credit = nullptr; ///< Where it needs a credit from.
    report_request report{};
  };

  /// Whether the shard may write its own operations straight to the session.
  [[nodiscard]] bool is_clear() const noexcept {
    // Relaxed: a thread sees its own pushes, and is promised no order against another's.
    return clear_.load(std::memory_order_relaxed);
  }

  /// Queues `op`. `describe(entry, may_copy)` gives the entry its frame; past the limit it has to
  /// leave the payload where it is. After an error or an exception, `op` may hold a credit.
  template <class Describe>
  [[nodiscard]] result<admission> push(const request& asked, operation& op,
                                       const Describe& describe) {
    const auto lock = std::scoped_lock{mutex_};
    auto verdict = judge(asked);
    if (verdict != admission::followed) {
      return verdict;
    }
    const bool has_credit = asked.credit == nullptr || take_credit(asked, op);
    if (!has_credit && asked.style == when_full::refuse) {
      return fail(errc::would_block);
    }
    auto& entry = entry_for(asked);
    describe(entry, load_.weight_bytes < asked.limit);
    add(entry, asked, op, has_credit);
    return announce();
  }

  /// Queues a small frame of weft's own behind all that has been accepted, whatever the limit.
  [[nodiscard]] admission push_own(queued_form form, frame_header header, const_bytes payload);

  /// What push() would say now, credits apart.
  [[nodiscard]] result<admission> check(const request& asked);

  /// Refuses work with `why`. A gate that is `closed` stays so, with a newer reason at most. With
  /// `would_block`, operations that wait are kept for the next session.
  void shut(const error& why);

  /// Opens a gate that a reset has shut, unless `caller` has the pass for an earlier one.
  void acknowledge_reset(const caller_handle& caller);

  [[nodiscard]] reset_number last_reset();

  /// Gives the present session's hold, which is `fresh` if it has none. Null after move_to(). Work
  /// that the peer has begun may take one while the gate is shut, until seal().
  [[nodiscard]] result<session_hold> hold(const session_hold& fresh, bool is_for_peer);
  [[nodiscard]] bool is_held();

  /// Before the session's last message. False if a hold or an operation has come meanwhile.
  [[nodiscard]] bool seal();

  // For the backlog.

  [[nodiscard]] operation_list take();
  [[nodiscard]] bool has_arrivals();

  /// For a session that has ended: shuts the gate with `why`, and takes all that came before.
  [[nodiscard]] operation_list end_session(const error& why);

  /// `freed` no longer counts, and `spent` entries, which are empty, may be used again.
  void release(const queue_load& freed, operation_list& spent, bool has_session);

  /// How a wait for room ends now, or `would_block`. `session_has_room` counts if none is queued.
  [[nodiscard]] result<> writability(bool session_has_room);

  /// Hands `backlog` and all that came after it to the endpoint that this one turned out to be, and
  /// calls `publish` before any later push learns of that. False, with nothing changed, if that
  /// endpoint is closing.
  [[nodiscard]] bool move_to(submission_queue& survivor,
                             const std::function<operation_list()>& backlog,
                             const std::function<void()>& publish);

  /// Gives back the memory of unused entries.
  void trim();

private:
  [[nodiscard]] result<admission> judge(const request& asked) const;
  [[nodiscard]] bool has_hold(const caller_handle& caller) const noexcept;
  [[nodiscard]] bool take_credit(const request& asked, operation& op) const;
  [[nodiscard]] bool is_for_next_session(const request& asked) const noexcept;
  [[nodiscard]] queued_operation& entry_for(const request& asked);
  void add(queued_operation& entry, const request& asked, operation& op, bool has_credit) noexcept;
  [[nodiscard]] admission announce() noexcept;
  [[nodiscard]] operation_list take_locked() noexcept;
  void update_clear() noexcept;

  std::atomic<bool> clear_{false};

  alignas(64) std::mutex mutex_;
  operation_list incoming_;
  operation_list spare_;
  std::size_t spare_bytes_ = 0;
  queue_load load_; ///< With the backlog's.
  error gate_;
  reset_number last_reset_{};
  std::vector<std::weak_ptr<void>> holds_; ///< More than one only after a merge.
  bool sealed_ = false;
  bool announced_ = false;
  bool has_session_ = false;
  bool moved_ = false;
};

} // namespace weft::detail
