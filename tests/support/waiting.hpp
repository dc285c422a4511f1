#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "support/environment.hpp"
#include "support/results.hpp"

// Every wait here ends the test once patience() has run out, naming the line that waited.

namespace weft::test {

/// A value that handlers change and one thread at a time waits on. Copies share it, so a handler
/// that captures a copy is safe even when a failed test unwinds under it.
template <class T>
class watched {
public:
  /// Calls `use` with the value, under the lock, and returns what it returns.
  template <class Use>
  auto with(Use use) const { // NOLINT(modernize-use-nodiscard): most give nothing.
    const auto lock = std::lock_guard{state_->mutex};
    const auto on_exit = waker{*state_};
    return use(state_->value);
  }

  void set(T value) const {
    with([&](T& held) { held = std::move(value); });
  }

  [[nodiscard]] T get() const {
    return with([](const T& held) { return held; });
  }

  /// Waits for `ready`, and gives the value as it then is.
  T until(std::function<bool(const T&)> ready, // NOLINT(modernize-use-nodiscard)
          place where = place::current()) const {
    auto lock = std::unique_lock{state_->mutex};
    state_->ready = std::move(ready);
    const auto happened =
        state_->changed.wait_for(lock, patience(), [&] { return state_->ready(state_->value); });
    state_->ready = nullptr;
    if (!happened) {
      fail("gave up waiting", where);
    }
    return state_->value;
  }

private:
  struct state {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<bool(const T&)> ready;
    T value{};
  };

  /// Wakes the waiter only when it is due: some tests change the value millions of times.
  struct waker {
    state& shared;

    ~waker() {
      if (shared.ready && shared.ready(shared.value)) {
        shared.changed.notify_all();
      }
    }
  };

  std::shared_ptr<state> state_ = std::make_shared<state>();
};

/// How often something has happened.
class occurrences {
public:
  /// Gives the new count.
  std::size_t add() const { // NOLINT(modernize-use-nodiscard)
    return count_.with([](std::size_t& count) { return ++count; });
  }

  [[nodiscard]] std::size_t count() const { return count_.get(); }

  void reach(std::size_t wanted, place where = place::current()) const {
    count_.until([=](std::size_t count) { return count >= wanted; }, where);
  }

private:
  watched<std::size_t> count_;
};

/// A completion that a test can wait for. One that runs twice fails the whole program.
class outcome {
public:
  void operator()(const result<>& ending) const {
    ending_.with([&](std::optional<error>& held) {
      if (held) {
        ++repeat_count();
      }
      held = error_of(ending);
    });
  }

  [[nodiscard]] bool ready() const { return ending_.get().has_value(); }

  /// Empty for a success.
  [[nodiscard]] error wait(place where = place::current()) const {
    return ending_.until([](const auto& held) { return held.has_value(); }, where)
        .value_or(error{});
  }

  void must_succeed(place where = place::current()) const {
    if (const auto failure = wait(where)) {
      must(result<>{tl::unexpect, failure}, where);
    }
  }

  [[nodiscard]] static std::size_t repeats() { return repeat_count(); }

private:
  static std::atomic<std::size_t>& repeat_count() {
    static auto count = std::atomic<std::size_t>{0};
    return count;
  }

  watched<std::optional<error>> ending_;
};

/// For a state that announces itself to nobody, such as a snapshot, or that `ready` itself drives.
template <class Ready>
void eventually(Ready ready, place where = place::current()) {
  const auto deadline = std::chrono::steady_clock::now() + patience();
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) {
      fail("gave up waiting", where);
    }
    std::this_thread::yield();
  }
}

} // namespace weft::test
