#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include <boost/container/small_vector.hpp>

#include "runtime/shard/event_loop.hpp"
#include "runtime/shard/spin_policy.hpp"

namespace weft::detail {

/// Decides which thread turns a shard's loop, and when that thread spins or sleeps. Any thread.
///
/// - `own_threads`: weft's thread owns the shard while it is awake. While it sleeps, a
///   blocked_caller may borrow the shard.
/// - `host_turned`: whichever of the host's threads is in poll(), wait() or arm().
/// - `host_first`: the same, and weft's thread whenever the host has taken no turn for a while.
class shard_driver {
public:
  /// With `host_first`, weft's thread looks this often whether the host is still turning.
  static constexpr auto takeover_interval = duration{std::chrono::milliseconds{1}};

  shard_driver(std::shared_ptr<event_loop> loop, threading threads, duration spin) noexcept
      : loop_{std::move(loop)}, threads_{threads}, spin_{spin} {}

  [[nodiscard]] event_loop& loop() const noexcept { return *loop_; }
  [[nodiscard]] threading threads() const noexcept { return threads_; }

  // See weft::shard. The caller does not own the shard.
  bool poll();
  bool wait(time_point deadline);
  [[nodiscard]] bool arm();

  /// The body of weft's thread, until stop().
  void run();
  [[nodiscard]] bool is_own_thread() const noexcept { return own_thread_ == this_thread(); }

  /// See shard::flush.
  void flush();

  /// With `host_first`: has weft's thread take over now.
  void hand_over() noexcept;

  /// Has run() return, once what was posted has run.
  void stop();

  /// No thread will turn it again.
  void close();

  // For the shard's owner.

  /// Runs `work` when this turn is over and the shard is free. It may turn the shard itself.
  void after_turn(event_loop::task work) { after_turn_ = std::move(work); }

  /// A blocked caller, which could have polled its link itself, is about to be woken. If that is
  /// all that weft's thread has to do, it goes to sleep, so that the next call finds the shard
  /// free.
  void consider_stepping_aside() noexcept;

private:
  friend class blocked_caller;

  bool turn();

  /// After a turn without work. False if it is time to sleep.
  [[nodiscard]] bool spin();

  /// On a shared core, sleeps for as long as it would otherwise have spun, or until there is work.
  /// That costs one thread switch, where handing the shard over costs four. False after that time.
  [[nodiscard]] bool nap();

  /// Turns, spins and sleeps until there was work (true), or `deadline`, or the host wants the
  /// shard from weft's thread.
  bool turn_until_work(time_point deadline);

  void release();
  [[nodiscard]] bool take_for_host();
  [[nodiscard]] bool take_from_own_thread();
  void count_host_turn() noexcept;

  /// Whether another thread has done work since this one last asked, or worked itself.
  [[nodiscard]] bool has_missed_work();

  void run_alone();
  void run_behind_host();
  void await_host_absence();

  std::shared_ptr<event_loop> loop_;
  threading threads_;

  // The owner's.
  spin_policy spin_;
  event_loop::task after_turn_;
  boost::container::small_vector<const void*, 4> up_to_date_; ///< Threads. Empty before any work.

  // Relaxed, unless a wake-up depends on them: the shard's mutex orders all that matters.
  std::atomic<std::uint64_t> busy_turns_{0};
  std::atomic<std::uint64_t> host_turns_{0};
  std::atomic<std::uint64_t> own_thread_steps_{0}; ///< While it stands by, with `host_first`.
  std::atomic<const void*> own_thread_{nullptr};
  std::atomic<bool> own_thread_is_awake_{false}; ///< It has the shard, or is about to take it.
  std::atomic<bool> stepping_aside_{false};      ///< It is to give the shard up.
  std::atomic<bool> stopping_{false};
  std::atomic<std::uint32_t> handed_over_{1}; ///< A futex word. The host has not begun.
  std::atomic<std::uint32_t> sleeping_callers_{0};
};

} // namespace weft::detail
