#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include <weft/completion_queue.hpp>

#include "base/biased_mutex.hpp"
#include "base/fifo.hpp"
#include "runtime/queues/feed.hpp"
#include "runtime/queues/waitable.hpp"

namespace weft::detail {

/// What is behind a weft::completion_queue. Any thread.
///
/// Whoever may add an entry takes a place first, and reading the entry frees it. Each shard adds to
/// a ring of its own, and takes the readers' mutex only when the queue stops being empty.
class completion_queue_state final : public feed_source<full_entry>,
                                     public waitable,
                                     public std::enable_shared_from_this<completion_queue_state> {
public:
  [[nodiscard]] static result<completion_queue> open(const std::shared_ptr<node_context>& node,
                                                     const queue_options& options);

  completion_queue_state(setting fixed, std::size_t capacity);

  [[nodiscard]] bool take_place() noexcept;
  void free_places(std::size_t count);

  /// If there is no place, `wake` is called once there may be. A later call of `waiter` replaces
  /// it.
  [[nodiscard]] bool has_place_or_wait(std::uint64_t waiter, const std::function<void()>& wake);

  /// Uses a place. The entries of one `shard` keep their order.
  void add(std::size_t shard, full_entry&& entry);

  template <class Entry>
  [[nodiscard]] result<std::size_t> read(std::span<Entry> entries);
  [[nodiscard]] std::optional<full_entry> read_error();
  [[nodiscard]] result<> wait(duration timeout);

  /// The host's last handle has gone, so entries are dropped from now on.
  void retire();

  void take_batch(std::vector<full_entry>& items) override;
  void shut_down() override { close(); }

private:
  struct alignas(128) ring {
    [[nodiscard]] bool is_empty();

    biased_mutex mutex;
    fifo<full_entry> entries;
    std::shared_ptr<queue_counters> counters; ///< Null once nobody is left to read.
  };

  void put_back(std::span<full_entry> items) override;

  // These take mutex_ as held.

  /// Gives up to `limit` of the oldest entries of a ring to `take`, and says how many.
  template <class Take>
  static std::size_t take_from(ring& source, std::size_t limit, const Take& take);
  template <class Take>
  std::size_t take_successes(std::size_t limit, const Take& take);
  void announce(std::unique_lock<std::mutex>& lock);
  void after_reading(std::unique_lock<std::mutex>& lock, std::size_t count);

  std::size_t capacity_;

  // Both are sequentially consistent: a waiter sets awaited_ and then reads taken_, and whoever
  // frees a place does the reverse.
  std::atomic<std::size_t> taken_{0};
  std::atomic<bool> awaited_{false};
  std::map<std::uint64_t, std::function<void()>> waiters_;

  /// One for each shard, then one for entries that a subscriber has left, and one for failures.
  std::vector<ring> rings_;
  std::size_t next_ring_ = 0;
  std::atomic<bool> has_rare_entries_{false}; ///< In those last two. Set under mutex_.

  /// Whether an entry needs no announcing. A reader clears it before it looks in each ring, and a
  /// shard reads it under its ring's mutex, so one of them sees the other.
  std::atomic<bool> announced_{false};
};

template <class Take>
std::size_t completion_queue_state::take_from(ring& source, std::size_t limit, const Take& take) {
  const auto lock = std::scoped_lock{source.mutex};
  const auto count = std::min(limit, source.entries.size());
  for (auto left = count; left != 0; --left) {
    take(source.entries.front());
    source.entries.drop_front();
  }
  if (source.counters) {
    source.counters->depth.set(source.entries.size());
  }
  return count;
}

template <class Take>
std::size_t completion_queue_state::take_successes(std::size_t limit, const Take& take) {
  const auto shards = rings_.size() - 2;
  auto count = has_rare_entries_ ? take_from(rings_[shards], limit, take) : 0;
  for (auto left = shards; left != 0 && count < limit; --left) {
    count += take_from(rings_[next_ring_], limit - count, take);
    next_ring_ = next_ring_ + 1 == shards ? 0 : next_ring_ + 1;
  }
  return count;
}

template <class Entry>
result<std::size_t> completion_queue_state::read(std::span<Entry> entries) {
  if (!news()) {
    return 0;
  }
  auto lock = std::unique_lock{mutex_};
  if (has_rare_entries_ && !rings_.back().is_empty()) {
    return fail(errc::error_pending);
  }
  const auto count = take_successes(entries.size(), [&entries](full_entry& oldest) {
    entries.front() = static_cast<Entry&&>(oldest);
    entries = entries.subspan(1);
  });
  after_reading(lock, count);
  return count;
}

} // namespace weft::detail
