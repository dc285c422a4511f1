#include "runtime/shard/blocked_caller.hpp"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

#include "base/futex.hpp"

namespace weft::detail {

namespace {

// How long weft's thread gets to go to sleep. It needs the caller's core if they share one.
constexpr auto stepping_aside_time = std::chrono::microseconds{50};

} // namespace

bool blocked_caller::borrow_shard() {
  auto& owner = driver_->loop_->owner();
  const bool taken = driver_->stepping_aside_ ? owner.try_take_for(stepping_aside_time)
                                              : !driver_->own_thread_is_awake_ && owner.try_take();
  if (taken && (driver_->own_thread_is_awake_ || !driver_->loop_->begin_borrowing())) {
    owner.abandon();
    return false;
  }
  return taken;
}

bool blocked_caller::take_shard() {
  const bool taken = driver_->threads_ == threading::own_threads
                         ? borrow_shard()
                         : driver_->threads_ == threading::host_first && driver_->take_for_host();
  if (taken) {
    auto& loop = *driver_->loop_;
    driver_->spin_.note_work(loop.is_borrowed() ? loop.now() : loop.events().now());
  }
  return taken;
}

bool blocked_caller::turn() {
  auto& loop = *driver_->loop_;
  if (!loop.is_borrowed()) {
    driver_->count_host_turn();
    return (driver_->turn() || driver_->spin() || driver_->nap()) && !driver_->after_turn_ &&
           !loop.is_closed();
  }
  const bool busy = loop.turn_borrowed();
  if (busy) {
    driver_->spin_.note_work(loop.now());
  }
  return loop.can_stay_borrowed() &&
         !driver_->own_thread_is_awake_.load(std::memory_order_relaxed) &&
         (busy || driver_->spin());
}

void blocked_caller::give_shard_back() {
  if (!std::exchange(has_shard_, false)) {
    return;
  }
  if (auto& loop = *driver_->loop_; loop.is_borrowed()) {
    loop.end_borrowing();
    loop.owner().abandon();
  } else {
    driver_->release();
  }
}

void blocked_caller::sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t expected) {
  ++driver_->sleeping_callers_;
  while (word == expected) {
    futex_wait(word, expected);
  }
  --driver_->sleeping_callers_;
}

} // namespace weft::detail
