#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include "actors/spin_policy.hpp"
#include "base/exhaustion.hpp"
#include "base/fifo.hpp"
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

/// Work that is put off to the end of the turn, so that a batch can gather.
class deferred : public boost::intrusive::list_base_hook<self_unlinking> {
public:
  virtual void run_deferred() = 0;

protected:
  ~deferred() = default;
};

/// A shard: one loop for links, timers and the mailboxes of the actors that are pinned to it. It
/// spins for a bounded time after its last work, and then sleeps. Its thread is the one that last
/// turned it, and only that thread may use it, unless said otherwise. A turn is a critical_section,
/// except for the parts that can recover from a failed allocation and say so.
class event_loop {
public:
  using task = std::function<void()>;

  event_loop(std::unique_ptr<reactor> events, duration spin, threading threads);

  /// Runs `work`, which must not throw, in a later turn. False after close(). Any thread.
  template <class Work>
  bool post(Work&& work) noexcept {
    auto made = persistently([&] { return task{std::forward<Work>(work)}; });
    return persistently([&] { return enqueue(made); });
  }

  /// Any thread.
  [[nodiscard]] bool is_current() const noexcept {
    // Relaxed: only a thread's own store can make this true for it.
    return owner_.load(std::memory_order_relaxed) == this_thread();
  }

  /// Whether the caller is inside one of this loop's callbacks. Any thread.
  [[nodiscard]] bool is_turning_here() const noexcept { return is_current() && turning_; }

  [[nodiscard]] threading threads() const noexcept { return threads_; }

  /// The time at the start of this turn.
  [[nodiscard]] time_point now() const noexcept { return now_; }

  /// The clock may be read from any thread, and after close().
  [[nodiscard]] reactor& events() const noexcept { return *events_; }

  /// Has `source` polled until it has been idle for the spin time.
  void start_polling(poller& source);
  void stop_polling(const poller& source) noexcept;

  void defer(deferred& work) noexcept {
    deferred_.push_back(work);
    stir();
  }

  /// Runs `work` when the present turn is over. It may turn the loop itself.
  void after_turn(task work) { after_turn_ = std::move(work); }

  /// These three make the caller the shard's thread. See weft::shard.
  bool turn();
  bool wait(time_point deadline);
  [[nodiscard]] bool arm(time_point deadline = never);

  /// Waits again and again, until a task calls stop_running().
  void run();
  void stop_running() noexcept { running_ = false; }

  /// Runs what was posted, refuses more, and gives back the descriptors. Nobody else is turning it.
  void close();

private:
  friend class timer;

  struct polled {
    poller* source; ///< Null once it has gone.
    time_point active_at;
    duration extra_spin;
  };

  /// One instruction, where std::this_thread::get_id() is a call into libc.
  [[nodiscard]] static const void* this_thread() noexcept { return __builtin_thread_pointer(); }
  /// Work that comes from the shard's own thread after arm() must not wait for a wake-up.
  void stir() noexcept {
    if (armed_) [[unlikely]] {
      armed_ = false;
      events_->wake();
    }
  }

  /// Moves from `work` only if it succeeds.
  bool enqueue(task& work);
  [[nodiscard]] bool begin_turn();
  void end_turn();
  bool run_tasks();
  bool run_deferred();
  bool run_timers();
  bool poll_sources();
  bool park_idle_since(time_point cutoff);
  bool poll_reactor();

  std::unique_ptr<reactor> events_;
  spin_policy spin_;
  threading threads_;
  std::atomic<const void*> owner_{nullptr};
  time_point now_;
  time_point reactor_busy_at_;
  time_point reactor_due_;
  bool turning_ = false;
  bool armed_ = false;
  bool running_ = true;
  std::vector<polled> polled_;
  boost::intrusive::list<deferred, boost::intrusive::constant_time_size<false>> deferred_;
  boost::intrusive::multiset<timer, boost::intrusive::constant_time_size<false>> timers_;
  fifo<task> tasks_;
  task after_turn_;

  // Shared with the threads that post, on a cache line of their own.
  alignas(128) std::mutex mutex_;
  std::vector<task> inbox_;
  std::atomic<bool> inbox_filled_{false}; ///< A hint to take the mutex, which orders the rest.
  std::atomic<bool> closed_{false};
  bool wake_wanted_ = false;
};

} // namespace weft::detail
