#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <weft/completion_queue.hpp>

#include "base/doorbell.hpp"
#include "runtime/node/node_context.hpp"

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
class waitable : public closable {
public:
  struct setting {
    [[nodiscard]] static result<setting> make(std::shared_ptr<node_context> node, wait_object kind,
                                              std::size_t shard = 0);

    std::shared_ptr<node_context> node;
    wait_object kind;
    std::size_t shard; ///< The one that a `host_first` waiter turns.
    std::optional<doorbell> bell{};
  };

  explicit waitable(setting fixed) noexcept : setting_{std::move(fixed)} {}

  [[nodiscard]] int descriptor() const noexcept {
    return setting_.bell ? setting_.bell->handle() : -1;
  }

  void wake();

  void close() final;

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

  /// This one needs no mutex.
  [[nodiscard]] bool news() const noexcept { return news_.load(std::memory_order_acquire); }
  [[nodiscard]] node_context& node() const noexcept { return *setting_.node; }

  std::mutex mutex_;

private:
  void turn_shard_until(std::unique_lock<std::mutex>& lock, time_point deadline,
                        const std::function<bool()>& ready) const;

  setting setting_;
  std::condition_variable changed_;
  std::vector<std::weak_ptr<waitable>> observers_; ///< Their mutexes are taken under this one.
  std::size_t sleepers_ = 0;
  std::uint64_t wakes_ = 0;
  bool wake_waiting_ = false;
  std::atomic<bool> news_{false};
  bool closed_ = false;
};

/// Opens a counter or a wait set.
template <class Handle, class State>
[[nodiscard]] result<Handle> open_waitable(const std::shared_ptr<node_context>& node,
                                           wait_object kind) {
  return waitable::setting::make(node, kind).map([&](waitable::setting fixed) {
    auto state = std::make_shared<State>(std::move(fixed));
    node->close_at_the_end(state);
    return handle_access::wrap<Handle>(std::move(state));
  });
}

} // namespace weft::detail
