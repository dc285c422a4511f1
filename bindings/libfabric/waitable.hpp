#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include <rdma/fi_eq.h>

#include <weft/shard.hpp>

#include "object.hpp"

namespace weft::libfabric {

/// What queues and counters have in common: reading one does the I/O of the endpoints that are
/// bound to it, and a thread can wait for one.
///
/// A waiting thread first turns the endpoints' shards itself. It then hands them over to weft's
/// threads and sleeps, until a completion in one of those wakes it. Any thread.
class waitable : public object {
public:
  [[nodiscard]] static bool supports(fi_wait_obj kind) noexcept {
    return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
           kind == FI_WAIT_YIELD;
  }

  explicit waitable(fi_wait_obj kind);
  ~waitable() override;

  int control(int command, void* argument) override;

  /// fi_trywait(3).
  [[nodiscard]] int try_wait();

  /// From now on, reading turns `turned`. Once remove_shard() has returned, no reader is inside it.
  void add_shard(const void* endpoint, const shard& turned);
  void remove_shard(const void* endpoint) noexcept;

protected:
  /// Takes a turn of each shard, unless another thread is doing that.
  void progress();

  /// Counts a read that found nothing. A program that spins on those gives its core away now and
  /// then, since the process that it waits for may need it.
  void note_empty_read() noexcept;

  /// Gives 0 once `is_done` holds, which is asked under the mutex, or else -FI_ETIMEDOUT. A
  /// negative time-out never ends.
  [[nodiscard]] int wait(int timeout_ms, const std::function<bool()>& is_done);

  /// After a change, under the mutex.
  void wake_waiters() noexcept {
    if (sleepers_ != 0 || is_armed_) [[unlikely]] {
      wake_now();
    }
  }

  /// Whether a program that is about to sleep should read first. Under the mutex.
  [[nodiscard]] virtual bool has_news() = 0;

  std::mutex mutex;

private:
  template <class Action>
  void with_shards(const Action& action);
  void hand_over();
  void wake_now() noexcept;

  fi_wait_obj kind_;
  int descriptor_ = -1; ///< An eventfd, for FI_WAIT_FD.
  std::atomic<unsigned> empty_reads_{0};

  std::atomic<bool> shards_in_use_{false}; ///< A lock that readers only try.
  std::vector<std::pair<const void*, shard>> shards_;

  // Under the mutex.
  std::condition_variable changed_;
  std::size_t sleepers_ = 0;
  bool is_armed_; ///< The next change has to make the descriptor readable.
};

} // namespace weft::libfabric
