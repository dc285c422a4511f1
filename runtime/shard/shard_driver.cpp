#include "runtime/shard/shard_driver.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <utility>

#include "base/futex.hpp"
#include "base/thread.hpp"

namespace weft::detail {

namespace {

constexpr std::size_t max_threads_up_to_date = 64;

} // namespace

bool shard_driver::turn() {
  const bool busy = loop_->turn();
  if (busy) {
    spin_.note_work(loop_->now());
    busy_turns_.store(busy_turns_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    if (up_to_date_.size() != 1 || up_to_date_.front() != this_thread()) [[unlikely]] {
      up_to_date_.assign(1, this_thread());
    }
  }
  return busy;
}

bool shard_driver::has_missed_work() {
  if (up_to_date_.empty() || std::ranges::count(up_to_date_, this_thread()) != 0) [[likely]] {
    return false;
  }
  if (up_to_date_.size() == max_threads_up_to_date) {
    up_to_date_.clear();
  }
  persistently([this] { up_to_date_.push_back(this_thread()); });
  return true;
}

bool shard_driver::spin() {
  const auto next = spin_.next(loop_->now());
  if (next == spin_policy::step::offer_core) {
    const auto steps = own_thread_steps_.load(std::memory_order_relaxed);
    const bool taken = offer_core();
    // weft's thread, which only looks whether the host is still there, does not want the core.
    spin_.note_offer(loop_->events().now(),
                     taken && own_thread_steps_.load(std::memory_order_relaxed) == steps);
    loop_->share_core_until(spin_.resting_until());
  }
  return next != spin_policy::step::sleep;
}

bool shard_driver::nap() {
  const auto end = std::min(spin_.idle_at(), loop_->now() + takeover_interval);
  // A caller may take the shard just after it has closed, and nothing would end that sleep.
  if (loop_->is_closed() || loop_->now() >= end) {
    return false;
  }
  if (!after_turn_ && loop_->arm(end)) {
    loop_->events().sleep();
  }
  return true;
}

bool shard_driver::turn_until_work(time_point deadline) {
  while (!turn()) {
    if (loop_->is_closed() || loop_->now() >= deadline ||
        (threads_ == threading::host_first && is_own_thread() && stepping_aside_)) {
      return false;
    }
    if (!spin()) {
      if (!loop_->arm(deadline) || after_turn_) {
        return true;
      }
      loop_->events().sleep();
    }
  }
  return true;
}

void shard_driver::release() {
  if (!after_turn_) [[likely]] {
    return loop_->owner().release();
  }
  const auto work = std::exchange(after_turn_, nullptr);
  loop_->owner().release();
  work();
}

void shard_driver::count_host_turn() noexcept {
  // Two threads may count the same turn, since only a change matters.
  host_turns_.store(host_turns_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

bool shard_driver::take_from_own_thread() {
  if (threads_ != threading::host_first || !own_thread_is_awake_) {
    return false;
  }
  stepping_aside_ = true;
  loop_->wake(); // It looks at that flag after each turn, and so before it sleeps again.
  return loop_->owner().try_take_for(takeover_interval);
}

bool shard_driver::take_for_host() {
  count_host_turn();
  return loop_->owner().try_take() || take_from_own_thread();
}

bool shard_driver::poll() {
  if (!take_for_host()) {
    return false;
  }
  const bool worked = turn() || has_missed_work();
  release();
  return worked;
}

void shard_driver::flush() {
  if (loop_->owner().try_take()) {
    if (!loop_->flush()) {
      turn();
    }
    release();
  }
}

bool shard_driver::arm() {
  if (!take_for_host()) {
    return false;
  }
  const bool armed = loop_->is_closed() || (!has_missed_work() && loop_->arm(never));
  release();
  return armed;
}

bool shard_driver::wait(time_point deadline) {
  count_host_turn();
  const auto busy_before = busy_turns_.load(std::memory_order_relaxed);
  for (auto patience = duration{};
       !take_from_own_thread() && !loop_->owner().try_take_for(patience);) {
    patience = deadline - loop_->events().now();
    if (const bool worked = busy_turns_.load(std::memory_order_relaxed) != busy_before;
        worked || patience <= duration{}) {
      return worked;
    }
    patience = threads_ == threading::host_first ? std::min(patience, takeover_interval) : patience;
  }
  // What the caller is waiting for may have happened in another thread's turn.
  const bool worked =
      (has_missed_work() && !loop_->is_closed()) ? (turn(), true) : turn_until_work(deadline);
  count_host_turn();
  release();
  return worked;
}

void shard_driver::consider_stepping_aside() noexcept {
  if (threads_ == threading::own_threads && !loop_->is_borrowed()) {
    stepping_aside_.store(
        sleeping_callers_ <= 1 && loop_->now() - loop_->served_host_at() >= spin_.limit(),
        std::memory_order_relaxed);
  }
}

void shard_driver::run() {
  own_thread_ = this_thread();
  threads_ == threading::own_threads ? run_alone() : run_behind_host();
  own_thread_ = nullptr; // A later thread can get this one's address.
}

void shard_driver::run_alone() {
  own_thread_is_awake_ = true;
  loop_->owner().take();
  while (!stopping_) {
    const bool busy = turn();
    const bool steps_aside = stepping_aside_.load(std::memory_order_relaxed);
    if (steps_aside && loop_->served_host_at() == loop_->now()) {
      stepping_aside_ = false;
    }
    const bool sleeps = !busy && (steps_aside || !spin()) && loop_->arm(never);
    if (after_turn_) [[unlikely]] {
      release();
      loop_->owner().take();
    } else if (sleeps) {
      own_thread_is_awake_ = false;
      loop_->owner().release();
      stepping_aside_ = false;
      loop_->events().sleep();
      own_thread_is_awake_ = true;
      loop_->owner().take();
    }
  }
  loop_->owner().abandon();
}

void shard_driver::await_host_absence() {
  for (auto seen = ~host_turns_.load();
       !stopping_ && handed_over_.exchange(0) == 0 && std::exchange(seen, host_turns_) != seen;) {
    own_thread_steps_.fetch_add(1, std::memory_order_relaxed);
    futex_wait_for(handed_over_, 0, takeover_interval);
    own_thread_steps_.fetch_add(1, std::memory_order_relaxed);
  }
}

void shard_driver::run_behind_host() {
  auto own_spin = spin_policy{spin_.limit()};
  for (await_host_absence(); !stopping_; await_host_absence()) {
    const auto host_turns = host_turns_.load();
    // This waits for a host that is asleep in wait(), or in a long handler.
    if (!loop_->owner().try_take_for(std::chrono::hours{1})) {
      continue;
    }
    stepping_aside_ = false;
    own_thread_is_awake_ = true;
    // This thread loses its core to the host that it wakes. That must not keep the host from
    // spinning, or the two would pass the shard to and fro for every message.
    const auto hosts_spin = spin_;
    spin_.resume_resting_of(own_spin);
    while (!stopping_ && !stepping_aside_ && !after_turn_ && host_turns_ == host_turns) {
      turn_until_work(never);
    }
    own_spin = spin_;
    spin_.resume_resting_of(hosts_spin);
    loop_->share_core_until(spin_.resting_until());
    own_thread_is_awake_ = false;
    release();
  }
}

void shard_driver::hand_over() noexcept {
  if (threads_ == threading::host_first && !own_thread_is_awake_) {
    handed_over_ = 1;
    futex_wake(&handed_over_);
  }
}

void shard_driver::stop() {
  loop_->post([this] {
    stopping_ = true;
    hand_over();
  });
  hand_over();
}

void shard_driver::close() {
  if (!loop_->is_closed()) {
    loop_->owner().take();
    loop_->close();
    stopping_ = true;
    loop_->owner().abandon();
  }
}

} // namespace weft::detail
