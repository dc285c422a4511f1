#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"
#include "runtime/shard/event_loop.hpp"

namespace weft::detail {

/// Runs code as one life of an actor. A mailbox hop costs more than a whole message through shared
/// memory, so I/O readiness, timers and sends activate the actor through this. On its shard only.
class actor_context : public interface {
public:
  [[nodiscard]] event_loop& loop() const noexcept { return *loop_; }

  /// Ends the actor, which is not activated again. An empty reason is a normal exit.
  void quit(error why = {}) {
    if (!std::exchange(quitting_, true)) {
      reason_ = std::move(why);
      send_exit();
    }
  }

  /// Runs `work` as this actor, which an exception fails.
  template <class Work>
  void activate(Work&& work) noexcept {
    WEFT_ASSERT(loop_->is_current());
    if (quitting_) [[unlikely]] {
      return;
    }
    try {
      std::forward<Work>(work)();
    } catch (...) {
      fail_with_current_exception();
    }
  }

  /// For work of the actor's that has thrown outside an activation. In a catch block.
  [[gnu::noinline]] void fail_with_current_exception() noexcept {
    const auto why =
        persistently([] { return current_exception_error(errc::actor_failed, "an actor failed"); });
    if (on_exception_) {
      on_exception_(why);
    }
    quit(why);
  }

  /// `handler` learns at once of an exception, and so before the actor's next life does.
  void on_exception(std::function<void(const error&)> handler) {
    on_exception_ = std::move(handler);
  }

  /// A timer that activates this actor. The actor's behaviour owns it.
  template <class Work>
  [[nodiscard]] timer make_timer(Work work) {
    return timer{*loop_, [this, work] { activate(work); }};
  }

protected:
  explicit actor_context(std::shared_ptr<event_loop> loop) noexcept : loop_{std::move(loop)} {}

  virtual void send_exit() = 0;

  std::function<void(const error&)> on_exception_;
  bool quitting_ = false;
  error reason_;

private:
  std::shared_ptr<event_loop> loop_;
};

} // namespace weft::detail
