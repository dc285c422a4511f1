#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include "base/fifo.hpp"
#include "runtime/shard/event_loop.hpp"

namespace weft::detail {

/// Decides when an endpoint may run the host's code, and keeps what has to wait in order.
///
/// No callback may run while the turn is out of time, or while a blocked caller has borrowed the
/// shard. A message can wait in its session, but a completion cannot be refused, so it is held
/// here. For the shard's owner.
class host_gate final : postponed {
public:
  /// `reopened` is called in a later turn, once all that was held has run. `held_count` is kept at
  /// least as high as the number of callbacks that are held.
  host_gate(event_loop& loop, std::size_t& held_count, std::function<void()> reopened) noexcept
      : loop_{&loop}, held_count_{&held_count}, reopened_{std::move(reopened)} {}

  [[nodiscard]] bool is_empty() const noexcept { return held_.empty(); }

  /// Whether a handler or a callback may run now. If not, `reopened` follows.
  [[nodiscard]] bool admits() noexcept {
    if (held_.empty() && loop_->may_call_host()) [[likely]] {
      return true;
    }
    loop_->run_when_there_is_time(*this);
    return false;
  }

  /// The same for a failure or an event, which waits only on a borrowed shard: what follows it may
  /// be the endpoint's end.
  [[nodiscard]] bool admits_urgent() {
    if (!loop_->is_borrowed()) {
      catch_up();
    }
    return !loop_->is_borrowed();
  }

  void hold(std::function<void()> callback) noexcept {
    persistently([this] { held_.make_room(); });
    held_.push(std::move(callback));
    ++*held_count_;
    loop_->run_when_there_is_time(*this);
  }

  /// Runs all that is held. The shard is not borrowed.
  void catch_up() {
    while (!held_.empty()) {
      run_oldest();
    }
  }

  /// `reopened` is not called after all. Nothing is held.
  void unschedule() noexcept {
    WEFT_ASSERT(held_.empty());
    unlink();
  }

private:
  void run_oldest() {
    --*held_count_;
    held_.pop()();
  }

  void run_postponed() override {
    while (!held_.empty() && loop_->may_call_host()) {
      run_oldest();
    }
    held_.trim();
    held_.empty() ? reopened_() : loop_->run_when_there_is_time(*this);
  }

  event_loop* loop_;
  std::size_t* held_count_;
  std::function<void()> reopened_;
  fifo<std::function<void()>> held_;
};

} // namespace weft::detail
