#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include <weft/weft.hpp>

#include "units.hpp"

namespace weft::cli {

/// What the two ends of a stream have in common. Each has three threads: the shard; a worker for
/// the file, which may block for ever; and the main thread, which does neither job and so can
/// always report the verdict. The first verdict stands.
class transfer : public std::enable_shared_from_this<transfer> {
public:
  transfer() = default;
  transfer(const transfer&) = delete;
  transfer& operator=(const transfer&) = delete;
  virtual ~transfer() = default;

  /// Any thread.
  void fail(const std::string& reason);

protected:
  /// The worker's job. What it throws fails the transfer.
  virtual void move_bytes() = 0;

  void succeed();
  void start_worker();

  /// Waits for the verdict and sees the worker off. Tells the peer of a failure, and throws it.
  void conclude();

  /// Such as "1 GiB over shm in 412 ms (2.61 GB/s)".
  [[nodiscard]] std::string summary(std::uint64_t bytes);

  /// Returns when the peer has handled the message, when it never will, after `limit`, or at a
  /// fail() since the verdict, as for a signal.
  void deliver(const endpoint& peer, message_id id, std::span<const std::byte> bytes,
               duration limit);

  /// Changes what the mutex guards, and wakes whoever waits for that.
  template <class Change>
  void update(Change change) {
    {
      const auto lock = std::scoped_lock{mutex_};
      change();
    }
    changed_.notify_all();
  }

  std::mutex mutex_; // Guards the members of this class and of those derived from it.
  std::condition_variable changed_;
  bool decided_ = false;
  endpoint peer_; // Set once, before any data moves.
  std::uint64_t bytes_done_ = 0;
  std::uint64_t resumptions_ = 0;
  clock::time_point start_;

private:
  std::optional<std::string> failure_;
  bool interrupted_ = false; ///< fail() has come after the verdict.
  clock::time_point end_;
  std::thread worker_; // Main thread only.
};

} // namespace weft::cli
