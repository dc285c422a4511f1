#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include "base/exhaustion.hpp"
#include "base/fifo.hpp"
#include "runtime/shard/blocking_watch.hpp"
#include "runtime/shard/shard_owner.hpp"
#include "runtime/shard/turn_budget.hpp"
#include "transport/reactor.hpp"

namespace weft::detail {

class event_loop;

using self_unlinking = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

/// Calls back on its shard at a set time. Destroying it cancels it, even from the callback.
class timer : public boost::intrusive::set_base_hook<self_unlinking> {
public:
  timer(event_loop& loop, std::function<void()> fire) : loop_{&loop}, fire_{std::move(fire)} {}
  timer(const timer&) = delete;
  timer& operator=(const timer&) = delete;
  ~timer() = default;

  /// Replaces the time that it was set for. `never` cancels it.
  void set(time_point at);
  void cancel() noexcept { unlink(); }
  [[nodiscard]] time_point at() const noexcept { return is_linked() ? at_ : never; }

  friend bool operator<(const timer& left, const timer& right) { return left.at_ < right.at_; }

private:
  friend class event_loop;

  event_loop* loop_;
  std::function<void()> fire_;
  time_point at_;
};

/// A source of input that has to be asked. Only those that were recently active are, so that the
/// cost of a turn does not grow with the number of idle ones.
class poller : public interface {
public:
  /// True if there was input.
  virtual bool poll() = 0;

  /// Arranges to be woken through the reactor from now on. False if input came meanwhile.
  virtual bool park() = 0;

  /// How much longer than `spin` it is polled without input, on a shard that does not sleep.
  [[nodiscard]] virtual duration extra_spin() const noexcept { return {}; }
};

/// Work that is put off until later in this turn, or to a later one.
class postponed : public boost::intrusive::list_base_hook<self_unlinking> {
public:
  virtual void run_postponed() = 0;

protected:
  ~postponed() = default;
};

/// One shard's loop for links, timers and the mailboxes of the actors that are pinned to it. Only
/// the shard's owner may use it, unless said otherwise; shard_driver decides who that is. A turn is
/// a critical_section, except for the parts that can recover from a failed allocation and say so.
class event_loop {
public:
  using task = std::function<void()>;

  /// A source is polled until it has been idle for `spin`. `max_turn` is the turn_budget.
  event_loop(std::unique_ptr<reactor> events, duration spin, duration max_turn);

  /// Before the first turn.
  void watch_for_blocking(blocking_watch watch) noexcept { blocking_ = std::move(watch); }

  /// Runs `work`, which must not throw, in a later turn. False after close(). Any thread.
  template <class Work>
  bool post(Work&& work) noexcept {
    auto made = persistently([&] { return task{std::forward<Work>(work)}; });
    return persistently([&] { return enqueue(made); });
  }

  // Any thread. The clock may also be read after close().
  [[nodiscard]] shard_owner& owner() noexcept { return owner_; }
  [[nodiscard]] bool is_current() const noexcept { return owner_.is_this_thread(); }
  [[nodiscard]] bool is_closed() const noexcept { return closed_.load(std::memory_order_relaxed); }
  [[nodiscard]] reactor& events() const noexcept { return *events_; }

  /// Ends a sleep in the reactor. Any thread.
  void wake() noexcept;

  /// The time at the start of this turn.
  [[nodiscard]] time_point now() const noexcept { return now_; }

  void start_polling(poller& source);
  void stop_polling(const poller& source) noexcept;
  /// Until then a turn asks each source only once, since what would answer is waiting for the core.
  void share_core_until(time_point end) noexcept { shares_core_until_ = end; }

  /// Runs `work` at the end of this turn, so that a batch can gather.
  void run_at_end_of_turn(postponed& work) noexcept {
    WEFT_ASSERT(is_current());
    at_end_of_turn_.push_back(work);
    wake_if_armed();
  }

  /// Whether one of the host's callbacks may run now. None may once the turn is out of time, or
  /// while the shard is borrowed.
  [[nodiscard]] bool may_call_host() noexcept {
    served_host_ = true;
    return has_time();
  }

  /// For work that may_call_host() has refused: runs it in a later turn, after others like it.
  void run_when_there_is_time(postponed& work) noexcept;

  /// The shard has done something for the host other than complete a blocking call.
  void note_host_work() noexcept { served_host_ = true; }
  [[nodiscard]] time_point served_host_at() const noexcept {
    return served_host_ ? now_ : served_host_at_;
  }

  /// True if there was work.
  bool turn();

  /// Does only what was put off to the end of the turn. False, with nothing done, if that is not
  /// all that waits.
  [[nodiscard]] bool flush();

  /// Has the reactor turn ready at the next work, or at `deadline`. False if there is work now.
  [[nodiscard]] bool arm(time_point deadline);

  // A blocked caller borrows an armed loop. It polls links, and leaves all else to weft's thread.

  /// False if that thread has work to wake up to.
  [[nodiscard]] bool begin_borrowing();
  [[nodiscard]] bool is_borrowed() const noexcept { return borrowed_; }
  bool turn_borrowed();
  [[nodiscard]] bool can_stay_borrowed() const noexcept {
    return !polled_.empty() && !has_work_for_own_thread();
  }

  /// Arms the loop again, or else wakes weft's thread.
  void end_borrowing();

  /// Runs what was posted, refuses more, and gives back the descriptors.
  void close();

private:
  friend class timer;

  using postponed_list =
      boost::intrusive::list<postponed, boost::intrusive::constant_time_size<false>>;

  struct polled {
    poller* source; ///< Null once it has gone.
    time_point active_at;
    duration extra_spin;
  };

  /// Work that the shard's own thread adds after arm() must not wait for other input.
  void wake_if_armed() noexcept {
    if (armed_) [[unlikely]] {
      armed_ = false;
      events_->wake();
    }
  }

  [[nodiscard]] bool has_time() noexcept {
    return budget_.allows_step([this] { return read_clock(); });
  }

  [[nodiscard]] time_point read_clock() noexcept;

  [[nodiscard]] bool has_work_for_own_thread() const noexcept {
    return !tasks_.empty() || !short_of_time_.empty();
  }

  /// Moves from `work` only if it succeeds.
  bool enqueue(task& work);
  void take_posted();
  void begin_turn();
  void end_turn();
  bool run_tasks();
  bool run_end_of_turn_work();
  bool run_work_short_of_time();
  bool run_timers();
  bool poll_sources(bool has_had_work);
  bool park_idle_since(time_point cutoff);
  bool poll_reactor();
  void set_alarm(time_point deadline);

  shard_owner owner_;
  std::unique_ptr<reactor> events_;
  duration spin_;
  turn_budget budget_;
  blocking_watch blocking_;
  time_point now_;
  time_point reactor_busy_at_;
  time_point reactor_due_;
  time_point shares_core_until_;
  time_point served_host_at_;
  bool served_host_ = false; ///< In this turn.
  bool armed_ = false;
  bool borrowed_ = false;
  std::vector<polled> polled_;
  postponed_list at_end_of_turn_;
  postponed_list short_of_time_;
  boost::intrusive::multiset<timer, boost::intrusive::constant_time_size<false>> timers_;
  fifo<task> tasks_;

  // Shared with the threads that post, on a cache line of their own.
  alignas(128) std::mutex mutex_;
  std::vector<task> posted_;
  std::atomic<bool> has_posted_{false}; ///< A hint to take the mutex, which orders the rest.
  std::atomic<bool> closed_{false};
  bool wake_wanted_ = false;
};

} // namespace weft::detail
