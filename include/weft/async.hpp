#pragma once

#include <condition_variable>
#include <coroutine>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include <weft/domain.hpp>

namespace weft {

/// As weft::pending, for what is made of several operations or of none: a pool's call, a stream's
/// read, a timer. It is described and not yet started. Start it with then(), wait() or `co_await`.
///
/// It always waits for room. If its result is at hand, wait() and `co_await` give that at once, and
/// a coroutine goes on where it is. Otherwise it completes on a shard.
template <class T>
class [[nodiscard]] async {
public:
  using value_type = T;

  /// Gives the result if that is at hand. Otherwise gives nothing, and has `done` called later.
  using starter =
      std::function<std::optional<result<T>>(callback<T> done, const operation_options& options)>;

  async(domain home, starter start, operation_options options = {})
      : home_{std::move(home)}, start_{std::move(start)}, options_{std::move(options)} {}

  /// `done` may be empty. It never runs inside this call, and after an error not at all.
  [[nodiscard]] result<> then(callback<T> done) const {
    const auto held = std::make_shared<callback<T>>(std::move(done));
    const auto tell = [held](result<T> outcome) {
      if (*held) {
        (*held)(std::move(outcome));
      }
    };
    auto at_hand = start_(tell, options_);
    if (!at_hand || !*held) {
      return at_hand && !*at_hand ? result<>{tl::unexpect, at_hand->error()} : result<>{};
    }
    return home_.after({}, [tell, outcome = std::move(*at_hand)](const result<>& /*ran*/) mutable {
      tell(std::move(outcome));
    });
  }

  template <detail::move_only Done>
  [[nodiscard]] result<> then(Done done) const {
    return then(callback<T>{detail::shared_function(std::move(done))});
  }

  /// The same as then(), under the name that waits for room in weft::pending.
  [[nodiscard]] result<> enqueue(callback<T> done) const { return then(std::move(done)); }

  /// In a handler, or on the thread of a `host_turned` shard, it says `would_deadlock`.
  [[nodiscard]] result<T> wait() const {
    if (auto allowed = home_.prepare_to_block(); !allowed) {
      return tl::unexpected{std::move(allowed.error())};
    }
    struct {
      std::mutex mutex;
      std::condition_variable changed;
      std::optional<result<T>> outcome;
    } ending;
    const auto tell = [&ending](result<T> outcome) {
      const auto lock = std::scoped_lock{ending.mutex};
      ending.outcome.emplace(std::move(outcome));
      ending.changed.notify_one();
    };
    if (auto at_hand = start_(tell, options_)) {
      return std::move(*at_hand);
    }
    auto lock = std::unique_lock{ending.mutex};
    ending.changed.wait(lock, [&] { return ending.outcome.has_value(); });
    return std::move(*ending.outcome);
  }

  class awaiter {
  public:
    awaiter(starter start, operation_options options)
        : start_{std::move(start)}, options_{std::move(options)} {}

    [[nodiscard]] bool await_ready() const noexcept { return false; }
    [[nodiscard]] result<T> await_resume() { return std::move(*outcome_); }

    bool await_suspend(std::coroutine_handle<> waiting) {
      // On the stack, since the coroutine may be resumed and end before the starter returns.
      const auto start = std::move(start_);
      auto at_hand = start(
          [this, waiting](result<T> outcome) {
            outcome_.emplace(std::move(outcome));
            waiting.resume();
          },
          operation_options{options_});
      if (at_hand) {
        outcome_ = std::move(at_hand);
        return false;
      }
      return true;
    }

  private:
    starter start_;
    operation_options options_;
    std::optional<result<T>> outcome_;
  };

  [[nodiscard]] awaiter operator co_await() const& { return {start_, options_}; }
  [[nodiscard]] awaiter operator co_await() && { return {std::move(start_), options_}; }

  /// As pending::options.
  [[nodiscard]] operation_options& options() noexcept { return options_; }

  /// The same operation, whose value `convert` turns into a result of another type.
  template <class Convert>
  [[nodiscard]] auto and_then(Convert convert) && {
    using converted = decltype(std::declval<result<T>>().and_then(convert));
    using value = typename converted::value_type;
    const auto start_and_convert = [convert](const starter& start, callback<value> done,
                                             const operation_options& options) {
      auto at_hand = start([convert, done = std::move(done)](
                               result<T> outcome) { done(std::move(outcome).and_then(convert)); },
                           options);
      return at_hand ? std::optional<converted>{std::move(*at_hand).and_then(convert)}
                     : std::nullopt;
    };
    return async<value>{std::move(home_), std::bind_front(start_and_convert, std::move(start_)),
                        options_};
  }

private:
  domain home_;
  starter start_;
  operation_options options_;
};

/// Completes after `delay`, as domain::after does. Of the options, only `stop` counts.
inline async<void> sleep_for(const domain& node, duration delay,
                             const operation_options& options = {}) {
  const auto start = [node, delay](completion done, const operation_options& chosen) {
    auto started = node.after(delay, std::move(done), chosen.stop.token());
    return started ? std::nullopt : std::optional{std::move(started)};
  };
  return {node, start, options};
}

} // namespace weft
