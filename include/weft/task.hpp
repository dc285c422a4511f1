#pragma once

#include <coroutine>
#include <exception>
#include <future>
#include <optional>
#include <type_traits>
#include <utility>

// A small coroutine type, for hosts that have none. Any other can await weft's operations too.

namespace weft {

namespace detail {

template <class T>
struct task_value {
  void return_value(T given) { value.emplace(std::move(given)); }
  T take() { return std::move(*value); }

  std::optional<T> value;
};

template <>
struct task_value<void> {
  void return_void() const noexcept {}
  void take() const noexcept {}
};

/// The task that this thread is running up to its first suspension, until that has ended.
inline thread_local void* starting_task = nullptr;

/// Starts at once, and frees itself at its end.
struct detached_task {
  struct promise_type : task_value<void> {
    [[nodiscard]] detached_task get_return_object() const noexcept { return {}; }
    [[nodiscard]] std::suspend_never initial_suspend() const noexcept { return {}; }
    [[nodiscard]] std::suspend_never final_suspend() const noexcept { return {}; }
    void unhandled_exception() const { throw; }
  };
};

} // namespace detail

/// A coroutine that starts when it is awaited or spawned.
template <class T = void>
class [[nodiscard]] task {
public:
  struct promise_type : detail::task_value<T> {
    struct resume_caller : std::suspend_always {
      [[nodiscard]] std::coroutine_handle<> await_suspend(
          std::coroutine_handle<promise_type> ended) const noexcept {
        if (detail::starting_task == ended.address()) {
          detail::starting_task = nullptr;
          return std::noop_coroutine();
        }
        return ended.promise().caller;
      }
    };

    task get_return_object() { return task{handle::from_promise(*this)}; }
    [[nodiscard]] std::suspend_always initial_suspend() const noexcept { return {}; }
    [[nodiscard]] resume_caller final_suspend() const noexcept { return {}; }
    void unhandled_exception() noexcept { thrown = std::current_exception(); }

    std::coroutine_handle<> caller;
    std::exception_ptr thrown;
  };

  task(task&& other) noexcept : self_{std::exchange(other.self_, nullptr)} {}
  task& operator=(task&&) = delete;

  ~task() {
    if (self_) {
      self_.destroy();
    }
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  /// One that ends without suspending returns here. A transfer to it and back would grow the stack
  /// at each round of a loop, wherever the compiler makes no tail calls.
  bool await_suspend(std::coroutine_handle<> caller) noexcept {
    self_.promise().caller = caller;
    auto* outer = std::exchange(detail::starting_task, self_.address());
    self_.resume(); // If it suspends, this object may be gone by the next line.
    return std::exchange(detail::starting_task, outer) != nullptr;
  }

  T await_resume() {
    if (self_.promise().thrown) {
      std::rethrow_exception(self_.promise().thrown);
    }
    return self_.promise().take();
  }

private:
  using handle = std::coroutine_handle<promise_type>;

  explicit task(handle self) noexcept : self_{self} {}

  handle self_;
};

/// Runs `work` in this thread up to its first suspension. The future has its value or exception,
/// and may be dropped. Never wait for it on a shard.
template <class T>
std::future<T> spawn(task<T> work) {
  auto ended = std::promise<T>{};
  auto outcome = ended.get_future();
  [](task<T> running, std::promise<T> told) -> detail::detached_task {
    try {
      if constexpr (std::is_void_v<T>) {
        co_await running;
        told.set_value();
      } else {
        told.set_value(co_await running);
      }
    } catch (...) {
      told.set_exception(std::current_exception());
    }
  }(std::move(work), std::move(ended));
  return outcome;
}

} // namespace weft
