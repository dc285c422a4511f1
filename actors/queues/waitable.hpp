#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <weft/completion_queue.hpp>

#include "actors/node_context.hpp"
#include "base/doorbell.hpp"

namespace weft::detail {

/// Lets the implementation in and out of the handles in completion_queue.hpp.
struct handle_access {
  template <class Handle, class State>
  [[nodiscard]] static Handle wrap(std::shared_ptr<State> state) noexcept {
    auto handle = Handle{};
    handle.state_ = std::move(state);
    return handle;
  }

  [[nodiscard]] static const auto& of(const auto& handle) noexcept { return handle.state_; }
};

/// The waiting that queues, counters and wait sets have in common. Any thread.
class waitable {
public:
  struct setting {
    [[nodiscard]] static result<setting> make(std::shared_ptr<node_context> node, wait_object kind);

    std::shared_ptr<node_context> node;
    wait_object kind;
    std::optional<doorbell> bell{};
  };

  explicit waitable(setting fixed) noexcept : setting_{std::move(fixed)} {}

  [[nodiscard]] int descriptor() const noexcept {
    return setting_.bell ? setting_.bell->handle() : -1;
  }

  void wake();

  /// Waits that would last say `closed` from now on.
  void close();

  /// Whether there is something that its reader has not seen.
  [[nodiscard]] bool has_news();

  /// Has `set` told of news too.
  void add_observer(const std::shared_ptr<waitable>& set);

protected:
  // These take mutex_ as held.

  void announce_news();
  void clear_news() noexcept;

  /// Blocks until `ready`, which is called under the mutex.
  [[nodiscard]] result<> block(std::unique_lock<std::mutex>& lock, time_point deadline,
                               const std::function<bool()>& ready);

  [[nodiscard]] static time_point deadline_after(duration timeout) noexcept {
    return after(std::chrono::steady_clock::now(), timeout);
  }

  [[nodiscard]] bool news() const noexcept { return news_; }

  std::mutex mutex_;

private:
  setting setting_;
  std::condition_variable changed_;
  std::vector<std::weak_ptr<waitable>> observers_; ///< Their mutexes are taken under this one.
  std::size_t sleepers_ = 0;
  std::uint64_t wakes_ = 0;
  bool wake_waiting_ = false;
  bool news_ = false;
  bool closed_ = false;
};

} // namespace weft::detail
