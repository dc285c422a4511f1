#include "runtime/shard/event_loop.hpp"
#include "base/inlining.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

// While only polled links are busy, the reactor's system call would be most of a turn.
// So it is asked at intervals, which are longer where that call is dear, as in a sandbox.
constexpr auto min_reactor_interval = duration{std::chrono::microseconds{20}};
constexpr auto max_reactor_interval = duration{std::chrono::milliseconds{1}};
constexpr int reactor_interval_in_calls = 100;

// Polls in a turn that finds nothing, so that the loop watches the links more than the clock.
// Not more, since a poll of TCP is a system call, and an idle shard has to offer its core soon.
constexpr std::size_t polls_per_idle_turn = 32;

// So that actors messaging each other cannot starve the links.
constexpr std::size_t max_tasks_per_turn = 1024;

} // namespace

[[gnu::noinline]] void timer::set(time_point at) {
  unlink();
  if (at != never) {
    WEFT_ASSERT(loop_->is_current());
    at_ = at;
    loop_->timers_.insert(*this);
    loop_->wake_if_armed();
  }
}

event_loop::event_loop(std::unique_ptr<reactor> events, duration spin, duration max_turn)
    : events_{std::move(events)}, spin_{spin}, budget_{max_turn}, now_{events_->now()} {}

[[WEFT_FLATTEN]] bool event_loop::turn() {
  if (is_closed()) {
    return false;
  }
  const auto whole = critical_section{};
  begin_turn();
  blocking_.begin_turn(now_);
  auto busy = run_end_of_turn_work(); // Of sends that were made outside any turn.
  busy = run_tasks() || busy;
  busy = run_work_short_of_time() || busy;
  busy = poll_sources(busy) || busy;
  busy = poll_reactor() || busy;
  busy = run_timers() || busy; // After input, so that a stalled shard does not blame its peers.
  busy = park_idle_since(now_ - spin_) || busy;
  end_turn();
  blocking_.end_turn([this] { return events_->now(); });
  return busy;
}

[[gnu::noinline]] time_point event_loop::read_clock() noexcept {
  const auto now = events_->now();
  blocking_.note_reading(now);
  return now;
}

bool event_loop::flush() {
  if (is_closed() || armed_ || !tasks_.empty() || has_posted_.load(std::memory_order_relaxed)) {
    return false;
  }
  const auto whole = critical_section{};
  end_turn();
  return true;
}

bool event_loop::arm(time_point deadline) {
  const auto whole = critical_section{};
  begin_turn();
  auto busy = run_end_of_turn_work();
  busy = park_idle_since(never) || busy;
  end_turn();
  if (busy || has_work_for_own_thread() || !polled_.empty()) {
    return false;
  }
  std::ignore = renew_memory_reserve();
  set_alarm(deadline);
  const auto lock = std::scoped_lock{mutex_};
  armed_ = wake_wanted_ = posted_.empty();
  return armed_;
}

void event_loop::set_alarm(time_point deadline) {
  events_->set_alarm(timers_.empty() ? deadline : std::min(deadline, timers_.begin()->at_));
}

void event_loop::begin_turn() {
  WEFT_ASSERT(is_current() && !borrowed_);
  if (std::exchange(armed_, false)) {
    const auto lock = std::scoped_lock{mutex_};
    wake_wanted_ = false;
    reactor_due_ = {};
  }
  now_ = events_->now();
  budget_.renew(now_);
}

void event_loop::end_turn() {
  run_end_of_turn_work();
  if (std::exchange(served_host_, false)) {
    served_host_at_ = now_;
  }
}

bool event_loop::begin_borrowing() {
  if (!armed_ || has_posted_.load(std::memory_order_relaxed)) {
    return false;
  }
  // wake_wanted_ stays set, so whatever another thread posts still wakes weft's thread.
  armed_ = false;
  borrowed_ = true;
  now_ = events_->now();
  budget_.spend_all();
  return true;
}

[[WEFT_FLATTEN]] bool event_loop::turn_borrowed() {
  const auto whole = critical_section{};
  auto busy = run_end_of_turn_work();
  if (!busy) {
    now_ = events_->now();
  }
  busy = poll_sources(false) || busy;
  end_turn();
  return busy;
}

void event_loop::end_borrowing() {
  const auto whole = critical_section{};
  run_end_of_turn_work();
  park_idle_since(never);
  end_turn();
  borrowed_ = false;
  armed_ = polled_.empty() && !has_work_for_own_thread();
  armed_ ? set_alarm(never) : events_->wake();
}

void event_loop::wake() noexcept {
  const auto lock = std::scoped_lock{mutex_};
  if (!closed_) {
    events_->wake();
  }
}

bool event_loop::enqueue(task& work) {
  if (is_current() && !closed_) {
    take_posted(); // This thread may have posted those, before it owned the shard.
    tasks_.push(std::move(work));
    wake_if_armed();
    return true;
  }
  const auto lock = std::scoped_lock{mutex_};
  if (closed_) {
    return false;
  }
  posted_.push_back(std::move(work));
  has_posted_.store(true, std::memory_order_relaxed);
  if (std::exchange(wake_wanted_, false)) {
    events_->wake();
  }
  return true;
}

void event_loop::take_posted() {
  if (has_posted_.load(std::memory_order_relaxed)) {
    const auto lock = std::scoped_lock{mutex_};
    for (auto& work : posted_) {
      persistently([&] { tasks_.push(std::move(work)); });
    }
    posted_.clear();
    has_posted_.store(false, std::memory_order_relaxed);
  }
}

bool event_loop::run_tasks() {
  take_posted();
  if (tasks_.empty()) [[likely]] {
    return false;
  }
  std::size_t count = 0;
  do {
    tasks_.pop()();
  } while (++count < max_tasks_per_turn && !tasks_.empty() && has_time());
  budget_.renew(read_clock()); // So that tasks cannot starve deliveries.
  return true;
}

bool event_loop::run_end_of_turn_work() {
  const bool any = !at_end_of_turn_.empty();
  while (!at_end_of_turn_.empty()) {
    auto& work = at_end_of_turn_.front();
    at_end_of_turn_.pop_front();
    work.run_postponed();
  }
  return any;
}

void event_loop::run_when_there_is_time(postponed& work) noexcept {
  WEFT_ASSERT(is_current());
  if (!work.is_linked()) {
    short_of_time_.push_back(work);
    wake_if_armed();
  }
}

bool event_loop::run_work_short_of_time() {
  if (short_of_time_.empty()) [[likely]] {
    return false;
  }
  do {
    auto& work = short_of_time_.front();
    short_of_time_.pop_front();
    work.run_postponed();
  } while (!short_of_time_.empty() && has_time());
  return true;
}

bool event_loop::run_timers() {
  std::size_t count = 0;
  for (; count < max_tasks_per_turn && !timers_.empty() && timers_.begin()->at_ <= now_; ++count) {
    auto& due = *timers_.begin();
    due.cancel();
    persistently([&] { return due.fire_; })(); // A copy, since the callback may destroy the timer.
  }
  return count != 0;
}

void event_loop::start_polling(poller& source) {
  polled_.push_back({&source, now_, source.extra_spin()});
  wake_if_armed();
}

void event_loop::stop_polling(const poller& source) noexcept {
  for (auto& entry : polled_) {
    if (entry.source == &source) {
      entry.source = nullptr;
    }
  }
}

// Both of these go by index, because a handler may add to polled_.

/// A turn that has had work looks only once, since the host may have more to do after it.
bool event_loop::poll_sources(bool has_had_work) {
  const auto limit = has_had_work || now_ < shares_core_until_ ? 1 : polls_per_idle_turn;
  auto busy = false;
  for (std::size_t polls = 0; !busy && !polled_.empty() && polls < limit;) {
    for (std::size_t index = 0; index < polled_.size(); ++index, ++polls) {
      if (auto* source = polled_[index].source; source != nullptr && source->poll()) {
        polled_[index].active_at = now_;
        busy = true;
      }
    }
  }
  return busy;
}

bool event_loop::park_idle_since(time_point cutoff) {
  auto busy = false;
  for (std::size_t index = 0; index < polled_.size(); ++index) { // NOLINT(modernize-loop-convert)
    auto* source = polled_[index].source;
    if (source == nullptr || polled_[index].active_at > cutoff - polled_[index].extra_spin) {
      continue;
    }
    if (source->park()) {
      polled_[index].source = nullptr;
    } else {
      polled_[index].active_at = now_;
      busy = true;
    }
  }
  std::erase_if(polled_, [](const polled& entry) { return entry.source == nullptr; });
  return busy;
}

bool event_loop::poll_reactor() {
  if (!polled_.empty() && now_ < reactor_due_) {
    return false;
  }
  const bool can_rest = !polled_.empty() && now_ - reactor_busy_at_ >= spin_;
  const auto began = can_rest ? events_->now() : now_;
  const bool busy = events_->dispatch();
  if (busy) {
    reactor_busy_at_ = now_;
  } else if (can_rest) {
    reactor_due_ = began + std::clamp((events_->now() - began) * reactor_interval_in_calls,
                                      min_reactor_interval, max_reactor_interval);
  }
  return busy;
}

void event_loop::close() {
  const auto whole = critical_section{};
  begin_turn();
  {
    const auto lock = std::scoped_lock{mutex_};
    closed_ = true;
  }
  while (run_tasks()) {
  }
  events_->close();
}

} // namespace weft::detail
