#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include <weft/domain.hpp>

namespace weft::detail {

/// A callback that waits in one of this layer's queues, within its time-out and its stop token.
/// Whoever claims it first completes it: the queue's owner, or its timer. Any thread.
template <class T>
class waiter {
public:
  /// Fails if the runtime is gone. `keep` is held until it has completed.
  [[nodiscard]] static result<std::shared_ptr<waiter>> make(
      const domain& home, callback<T> done, const operation_options& options,
      const std::shared_ptr<void>& keep = {}) {
    auto made = std::make_shared<waiter>();
    made->done_ = std::move(done);
    made->keep_ = keep;
    if (!options.timeout && !options.stop.token().stop_possible()) {
      return made;
    }
    made->timer_ = {};
    made->on_stop_.emplace(options.stop.token(), [timer = made->timer_] { timer.request_stop(); });
    const auto give_up = [made](const result<>& timer) {
      if (!made->claimed_.exchange(true)) {
        made->complete(tl::unexpected{timer ? error{errc::timed_out} : timer.error()});
      }
    };
    return home.after(options.timeout.value_or(duration::max()), give_up, made->timer_.get_token())
        .map([&] { return made; });
  }

  /// True if the caller is to complete it.
  [[nodiscard]] bool claim() noexcept {
    const bool is_first = !claimed_.exchange(true);
    if (is_first) {
      timer_.request_stop();
    }
    return is_first;
  }

  [[nodiscard]] bool is_claimed() const noexcept { return claimed_; }

  /// Runs the host's code, so the caller holds no lock.
  void complete(result<T> outcome) {
    const auto kept = std::move(keep_);
    std::exchange(done_, nullptr)(std::move(outcome));
  }

private:
  callback<T> done_;
  std::shared_ptr<void> keep_;
  std::atomic<bool> claimed_{false};
  std::stop_source timer_{std::nostopstate};
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

/// Entries that each have a member `waiting`, oldest first. Its owner locks it.
template <class Entry>
class waiting_line {
public:
  /// Of entries that have yet to be claimed.
  static constexpr std::size_t max_entries = 65536;

  /// Those that have given up do not count.
  [[nodiscard]] bool empty() {
    while (!entries_.empty() && entries_.front().waiting->is_claimed()) {
      entries_.pop_front();
    }
    return entries_.empty();
  }

  [[nodiscard]] bool has_room() {
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const Entry& each) { return each.waiting->is_claimed(); });
      sweep_at_ = 2 * entries_.size() + 16;
    }
    return entries_.size() < max_entries;
  }

  void push(Entry entry) { entries_.push_back(std::move(entry)); }

  /// Without claiming it. It is not empty().
  [[nodiscard]] Entry pop() {
    auto oldest = std::move(entries_.front());
    entries_.pop_front();
    return oldest;
  }

  /// Claims the oldest that still waits.
  [[nodiscard]] std::optional<Entry> claim() {
    while (!entries_.empty()) {
      if (auto oldest = pop(); oldest.waiting->claim()) {
        return oldest;
      }
    }
    return std::nullopt;
  }

private:
  std::deque<Entry> entries_;
  std::size_t sweep_at_ = 16;
};

template <class T>
struct plain_wait {
  std::shared_ptr<waiter<T>> waiting;
};

/// The host's code that a change has made due. It is collected under a lock and run outside it.
class due_callbacks {
public:
  void add(std::function<void()> work) { work_.push_back(std::move(work)); }

  template <class T>
  void add(std::shared_ptr<waiter<T>> claimed, std::type_identity_t<result<T>> outcome) {
    add([claimed = std::move(claimed), outcome = std::move(outcome)]() mutable {
      claimed->complete(std::move(outcome));
    });
  }

  /// Completes all of `line` alike.
  template <class Entry, class Outcome>
  void add_all(waiting_line<Entry>& line, const Outcome& outcome) {
    while (auto next = line.claim()) {
      add(std::move(next->waiting), outcome);
    }
  }

  /// On a shard. One that throws does not keep the others from running.
  void run() {
    auto thrown = std::exception_ptr{};
    for (const auto& work : std::exchange(work_, {})) {
      try {
        work();
      } catch (...) {
        thrown = std::current_exception();
      }
    }
    if (thrown) {
      std::rethrow_exception(thrown); // For the shard to count.
    }
  }

  /// From a call of the host's, inside which no callback may run unless the runtime is gone.
  void run_later(const domain& home) {
    if (work_.empty()) {
      return;
    }
    const auto kept = std::make_shared<due_callbacks>(std::move(*this));
    if (!home.after({}, [kept](const result<>& /*either way*/) { kept->run(); })) {
      kept->run();
    }
  }

private:
  std::vector<std::function<void()>> work_;
};

} // namespace weft::detail
