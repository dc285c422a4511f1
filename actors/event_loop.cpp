#include "actors/event_loop.hpp"

#include <algorithm>
#include <utility>

#include "base/thread.hpp"

namespace weft::detail {
namespace {

// While only polled links are busy, the reactor's system call would be most of a turn.
// So it is asked at intervals, which are longer where that call is dear, as in a sandbox.
constexpr auto min_reactor_interval = duration{std::chrono::microseconds{20}};
constexpr auto max_reactor_interval = duration{std::chrono::milliseconds{1}};
constexpr int reactor_interval_in_calls = 100;

// Polls in a turn that finds nothing, so that the loop watches the links more than the clock.
constexpr std::size_t polls_per_idle_turn = 32;

// So that actors messaging each other cannot starve the links.
constexpr std::size_t max_tasks_per_turn = 1024;

} // namespace

[[gnu::noinline]] void timer::set(time_point at) {
  unlink();
  if (at != never) {
    at_ = at;
    loop_->timers_.insert(*this);
    loop_->stir();
  }
}

event_loop::event_loop(std::unique_ptr<reactor> events, duration spin, threading threads)
    : events_{std::move(events)}, spin_{spin}, threads_{threads}, now_{events_->now()} {}

[[gnu::flatten]] bool event_loop::turn() {
  const auto whole = critical_section{};
  if (!begin_turn()) {
    return false;
  }
  auto busy = run_deferred();
  busy = run_tasks() || busy;
  busy = poll_sources() || busy;
  busy = poll_reactor() || busy;
  busy = run_timers() || busy; // After input, so that a stalled shard does not blame its peers.
  busy = park_idle_since(now_ - spin_.limit()) || busy;
  if (busy) {
    spin_.note_work(now_);
  }
  end_turn();
  return busy;
}

bool event_loop::wait(time_point deadline) {
  while (!turn()) {
    if (closed_ || now_ >= deadline) {
      return false;
    }
    if (const auto next = spin_.next(now_); next == spin_policy::step::sleep) {
      if (!arm(deadline)) {
        return true;
      }
      events_->sleep();
    } else if (next == spin_policy::step::offer_core) {
      const bool taken = offer_core();
      spin_.note_offer(events_->now(), taken);
    }
  }
  return true;
}

void event_loop::run() {
  while (running_) {
    wait(never);
  }
  // A later thread can get this one's id, and must not take itself for the shard's.
  owner_.store(nullptr, std::memory_order_relaxed);
}

bool event_loop::arm(time_point deadline) {
  const auto whole = critical_section{};
  if (!begin_turn()) {
    return true;
  }
  auto busy = run_deferred();
  busy = park_idle_since(never) || busy;
  end_turn();
  if (busy || closed_ || !tasks_.empty() || !polled_.empty()) {
    return false;
  }
  std::ignore = renew_memory_reserve();
  events_->set_alarm(timers_.empty() ? deadline : std::min(deadline, timers_.begin()->at_));
  const auto lock = std::scoped_lock{mutex_};
  armed_ = wake_wanted_ = inbox_.empty();
  return armed_;
}

bool event_loop::begin_turn() {
  if (closed_.load(std::memory_order_relaxed)) {
    return false;
  }
  if (!is_current()) {
    owner_.store(this_thread(), std::memory_order_relaxed);
  }
  if (std::exchange(armed_, false)) {
    const auto lock = std::scoped_lock{mutex_};
    wake_wanted_ = false;
    reactor_due_ = {};
  }
  turning_ = true;
  now_ = events_->now();
  return true;
}

void event_loop::end_turn() {
  run_deferred();
  turning_ = false;
  if (after_turn_) [[unlikely]] {
    std::exchange(after_turn_, nullptr)();
  }
}

bool event_loop::enqueue(task& work) {
  if (is_current() && !closed_) {
    tasks_.push(std::move(work));
    stir();
    return true;
  }
  const auto lock = std::scoped_lock{mutex_};
  if (closed_) {
    return false;
  }
  inbox_.push_back(std::move(work));
  inbox_filled_.store(true, std::memory_order_relaxed);
  if (std::exchange(wake_wanted_, false)) {
    events_->wake();
  }
  return true;
}

bool event_loop::run_tasks() {
  if (inbox_filled_.load(std::memory_order_relaxed)) {
    const auto lock = std::scoped_lock{mutex_};
    for (auto& work : inbox_) {
      persistently([&] { tasks_.push(std::move(work)); });
    }
    inbox_.clear();
    inbox_filled_.store(false, std::memory_order_relaxed);
  }
  std::size_t count = 0;
  for (; count < max_tasks_per_turn && !tasks_.empty(); ++count) {
    tasks_.pop()();
  }
  return count != 0;
}

bool event_loop::run_deferred() {
  const bool any = !deferred_.empty();
  while (!deferred_.empty()) {
    auto& work = deferred_.front();
    deferred_.pop_front();
    work.run_deferred();
  }
  return any;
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
  stir();
}

void event_loop::stop_polling(const poller& source) noexcept {
  for (auto& entry : polled_) {
    if (entry.source == &source) {
      entry.source = nullptr;
    }
  }
}

// Both of these go by index, because a handler may add to polled_.

bool event_loop::poll_sources() {
  auto busy = false;
  for (std::size_t polls = 0; !busy && !polled_.empty() && polls < polls_per_idle_turn;) {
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
  const bool can_rest = !polled_.empty() && now_ - reactor_busy_at_ >= spin_.limit();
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
  if (!begin_turn()) {
    return;
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    closed_ = true;
  }
  while (run_tasks()) {
  }
  turning_ = false;
  events_->close();
  owner_.store(nullptr, std::memory_order_relaxed);
}

} // namespace weft::detail
