#pragma once

#include <atomic>
#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <weft/task.hpp>

namespace weft {

namespace detail {

template <class T>
concept awaitable =
    requires(T& it) { it.operator co_await(); } || requires(T& it) { it.await_resume(); };

template <awaitable Awaitable>
auto resumed_value(Awaitable& awaitable) {
  if constexpr (requires { awaitable.operator co_await(); }) {
    return std::type_identity<decltype(awaitable.operator co_await().await_resume())>{};
  } else {
    return std::type_identity<decltype(awaitable.await_resume())>{};
  }
}

template <class Awaitable>
using resumed_type = typename decltype(resumed_value(std::declval<Awaitable&>()))::type;

/// What awaiting it gives, with std::monostate for nothing.
template <class Awaitable>
using awaited = std::conditional_t<std::is_void_v<resumed_type<Awaitable>>, std::monostate,
                                   resumed_type<Awaitable>>;

/// Resumes its awaiter once all of its branches have ended, in the thread that ended the last.
class join {
public:
  template <class Awaitable>
  detached_task branch(Awaitable& awaitable, std::optional<awaited<Awaitable>>& value) {
    ++running_;
    try {
      if constexpr (std::is_void_v<resumed_type<Awaitable>>) {
        co_await awaitable;
        value.emplace();
      } else {
        value.emplace(co_await awaitable);
      }
    } catch (...) {
      if (!has_thrown_.exchange(true)) {
        thrown_ = std::current_exception();
      }
    }
    if (--running_ == 0) {
      waiting_.resume();
    }
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  bool await_suspend(std::coroutine_handle<> waiting) noexcept {
    waiting_ = waiting;
    return --running_ != 0;
  }

  void await_resume() const {
    if (thrown_) {
      std::rethrow_exception(thrown_);
    }
  }

private:
  std::atomic<std::size_t> running_{1}; ///< With the awaiter itself, until that suspends.
  std::atomic<bool> has_thrown_{false};
  std::exception_ptr thrown_;
  std::coroutine_handle<> waiting_;
};

} // namespace detail

/// Starts all of them in order, and gives their values once every one has ended. They may be
/// operations or tasks. If a task throws, so does this, after the others have ended.
///
///     auto [user, cart] = co_await weft::when_all(peer.call(users, id), peer.call(carts, id));
template <detail::awaitable... Awaitables>
task<std::tuple<detail::awaited<Awaitables>...>> when_all(Awaitables... awaitables) {
  auto all = detail::join{};
  auto values = std::tuple<std::optional<detail::awaited<Awaitables>>...>{};
  std::apply([&](auto&... value) { (all.branch(awaitables, value), ...); }, values);
  co_await all;
  co_return std::apply(
      [](auto&... value) {
        return std::tuple<detail::awaited<Awaitables>...>{std::move(*value)...};
      },
      values);
}

/// The same for any number of one type.
template <detail::awaitable Awaitable>
task<std::vector<detail::awaited<Awaitable>>> when_all(std::vector<Awaitable> awaitables) {
  auto all = detail::join{};
  auto values = std::vector<std::optional<detail::awaited<Awaitable>>>(awaitables.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    all.branch(awaitables[index], values[index]);
  }
  co_await all;
  auto ended = std::vector<detail::awaited<Awaitable>>{};
  ended.reserve(values.size());
  for (auto& value : values) {
    ended.push_back(std::move(*value));
  }
  co_return ended;
}

} // namespace weft
