#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <variant>

#include "actors/event_loop.hpp"
#include "base/exhaustion.hpp"
#include "base/failure.hpp"

// weft's actors are CAF typed actors. These are the faces that they show to the rest of the code,
// so that of the shards' code only caf_host.cpp has to include CAF.

namespace weft::detail {

/// An actor's whole interface: the messages that it takes.
template <class... Messages>
struct signatures {
  using message = std::variant<Messages...>;
};

/// One life of an actor, whatever its interface.
class actor_cell : public interface, public std::enable_shared_from_this<actor_cell> {
public:
  [[nodiscard]] event_loop& loop() const noexcept { return *loop_; }

  /// Asks it to wind down and exit. Any thread.
  virtual void stop() = 0;

  /// Ends it without its help. Any thread.
  void kill(error why) {
    loop_->post([self = shared_from_this(), why = std::move(why)] { self->quit(why); });
  }

  /// Ends it from its own shard; an empty reason is a normal exit. It is not activated again.
  void quit(error why = {}) {
    if (!std::exchange(quitting_, true)) {
      reason_ = std::move(why);
      send_exit();
    }
  }

  /// Runs `work` as this actor, which an exception fails. Messages come this way, and so do I/O
  /// readiness and timers, without passing through the mailbox.
  template <class Work>
  void activate(Work&& work) noexcept {
    if (quitting_) [[unlikely]] {
      return;
    }
    try {
      std::forward<Work>(work)();
    } catch (...) {
      fail_with_current_exception();
    }
  }

  /// For work of the actor's that has thrown outside an activation. In a catch block, on its shard.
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
  explicit actor_cell(std::shared_ptr<event_loop> loop) noexcept : loop_{std::move(loop)} {}

  virtual void send_exit() = 0;

  std::function<void(const error&)> on_exception_;
  bool quitting_ = false;
  error reason_;

private:
  std::shared_ptr<event_loop> loop_;
};

template <class Interface>
class typed_cell : public actor_cell {
public:
  /// A message to an actor that has exited is discarded. Any thread.
  virtual void send(typename Interface::message message) = 0;

protected:
  using actor_cell::actor_cell;
};

template <class Interface>
using actor_ref = std::shared_ptr<typed_cell<Interface>>;

/// An address that stays the same over restarts. While nobody holds it, messages are discarded, so
/// they only announce what is stored elsewhere, or else notice their own loss. Any thread.
template <class Interface>
class actor_slot {
public:
  void hold(actor_ref<Interface> holder) {
    const auto lock = std::scoped_lock{mutex_};
    holder_.swap(holder);
  }

  void send(typename Interface::message message) {
    auto lock = std::unique_lock{mutex_};
    const auto holder = holder_;
    lock.unlock();
    if (holder) {
      holder->send(std::move(message));
    }
  }

private:
  std::mutex mutex_;
  actor_ref<Interface> holder_;
};

template <class Message>
class handler_of {
public:
  virtual void handle(Message& message) = 0;

protected:
  ~handler_of() = default;
};

template <class Interface>
class behaviour;

/// An actor's state and handlers, as a plain class. It is made on the actor's shard, and destroyed
/// there before the exit is announced.
template <class... Messages>
class behaviour<signatures<Messages...>> : public interface, public handler_of<Messages>... {
public:
  /// True if it may exit now. Otherwise it quits when it is ready.
  virtual bool handle_stop() { return true; }
};

template <class Interface>
using behaviour_factory =
    std::function<std::unique_ptr<behaviour<Interface>>(actor_ref<Interface>)>;

using exit_handler = std::function<void(const error&)>;

} // namespace weft::detail
