#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "caf_versions.hpp"

#if CAF_MAJOR_VERSION >= 1
#include <caf/scheduler.hpp>
#endif

namespace weft::detail::remote {

/// A thread that runs an actor which a remote message has woken. CAF's own workers poll while they
/// are idle, with naps of 50 µs and more, and this one is woken at once. It takes one actor at a
/// time and queues none: the rest, and all that those wake, go to the scheduler. So an actor that
/// blocks here holds up no other.
class standby_worker final : public caf_unit {
public:
  explicit standby_worker(caf::actor_system& system);
  standby_worker(const standby_worker&) = delete;
  standby_worker& operator=(const standby_worker&) = delete;
  ~standby_worker() override;

#if CAF_MAJOR_VERSION >= 1
  void schedule(caf::resumable* job) override { take(job); }
  void delay(caf::resumable* job) override { take(job); }
  void start() override {}
  void stop() override {}
#else
  void exec_later(caf::resumable* job) override { take(job); }
#endif

private:
  /// `job` comes with a reference. Any thread.
  void take(caf::resumable* job);
  void pass_to_scheduler(caf::resumable* job);
  void serve();

  caf::actor_system* home_;
  std::mutex mutex_;
  std::condition_variable woken_;
  caf::resumable* job_ = nullptr; ///< Until it has run.
  bool is_ending_ = false;
  std::thread thread_;
};

} // namespace weft::detail::remote
