#pragma once

#include <atomic>
#include <functional>
#include <map>

#include "actors/queues/feed.hpp"
#include "actors/queues/waitable.hpp"
#include "base/fifo.hpp"

namespace weft::detail {

/// What is behind a weft::completion_queue. Any thread.
///
/// Whoever may add an entry takes a place first, and reading the entry frees it.
class completion_queue_state final : public served_queue,
                                     public waitable,
                                     public std::enable_shared_from_this<completion_queue_state> {
public:
  [[nodiscard]] static result<completion_queue> open(const std::shared_ptr<node_context>& node,
                                                     const queue_options& options);

  completion_queue_state(setting fixed, std::size_t capacity, shard_counters& counters,
                         std::shared_ptr<queue_counters> own) noexcept
      : waitable{std::move(fixed)},
        capacity_{capacity},
        counters_{&counters},
        own_counters_{std::move(own)} {
    own_counters_->capacity.set(capacity);
  }

  [[nodiscard]] bool take_place() noexcept;
  void free_places(std::size_t count);

  /// If there is no place, `wake` is called once there may be. A later call of `waiter` replaces
  /// it.
  [[nodiscard]] bool has_place_or_wait(std::uint64_t waiter, const std::function<void()>& wake);

  /// Uses a place.
  void add(full_entry&& entry);

  template <class Entry>
  [[nodiscard]] result<std::size_t> read(std::span<Entry> entries);
  [[nodiscard]] std::optional<full_entry> read_error();
  [[nodiscard]] result<> wait(duration timeout);
  void subscribe(subscriber<full_entry> target);

  /// The host's last handle has gone, so entries are dropped from now on.
  void retire();

  void serve() override;
  void shut_down() override;

private:
  /// Under the mutex, before anything is read.
  void take_back_unseen();
  void after_reading(std::unique_lock<std::mutex>& lock, std::size_t count);

  std::size_t capacity_;
  shard_counters* counters_;
  std::shared_ptr<queue_counters> own_counters_; ///< Null once nobody is left to read.
  // Both are sequentially consistent: a waiter sets awaited_ and then reads taken_, and whoever
  // frees a place does the reverse.
  std::atomic<std::size_t> taken_{0};
  std::atomic<bool> awaited_{false};
  std::map<std::uint64_t, std::function<void()>> waiters_;
  fifo<full_entry> entries_;
  fifo<full_entry> failures_;
  feed<full_entry> feed_;
  bool subscribed_ = false;
};

} // namespace weft::detail
