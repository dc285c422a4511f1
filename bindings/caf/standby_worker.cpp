#include "standby_worker.hpp"

#include <caf/logger.hpp>
#include <caf/resumable.hpp>

#if CAF_MAJOR_VERSION >= 1
#include <caf/thread_owner.hpp>
#else
#include <caf/scheduler/abstract_coordinator.hpp>
#endif

namespace weft::detail::remote {
namespace {

/// An actor with more to do than this is busy enough for the scheduler.
constexpr std::size_t messages_per_wake = 300;

} // namespace

#if CAF_MAJOR_VERSION >= 1

standby_worker::standby_worker(caf::actor_system& system)
    : home_{&system},
      thread_{system.launch_thread("weft.standby", caf::thread_owner::other, [this] { serve(); })} {
}

void standby_worker::pass_to_scheduler(caf::resumable* job) {
  home_->scheduler().schedule(job);
}

#else

standby_worker::standby_worker(caf::actor_system& system)
    : caf_unit{&system}, home_{&system}, thread_{[this] {
        CAF_SET_LOGGER_SYS(home_);
        home_->thread_started();
        serve();
        home_->thread_terminates();
      }} {}

void standby_worker::pass_to_scheduler(caf::resumable* job) {
  home_->scheduler().enqueue(job);
}

#endif

standby_worker::~standby_worker() {
  auto lock = std::unique_lock{mutex_};
  is_ending_ = true;
  lock.unlock();
  woken_.notify_one();
  thread_.join();
}

void standby_worker::take(caf::resumable* job) {
  auto lock = std::unique_lock{mutex_};
  const bool is_idle = job_ == nullptr;
  job_ = is_idle ? job : job_;
  lock.unlock();
  is_idle ? woken_.notify_one() : pass_to_scheduler(job);
}

void standby_worker::serve() {
  for (auto lock = std::unique_lock{mutex_};; job_ = nullptr) {
    woken_.wait(lock, [this] { return job_ != nullptr || is_ending_; });
    auto* const job = job_;
    if (job == nullptr) {
      return;
    }
    lock.unlock();
    if (job->resume(this, messages_per_wake) == caf::resumable::resume_later) {
      pass_to_scheduler(job);
    } else {
      caf::intrusive_ptr_release(job);
    }
    lock.lock();
  }
}

} // namespace weft::detail::remote
