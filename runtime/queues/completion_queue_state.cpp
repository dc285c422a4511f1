#include "runtime/queues/completion_queue_state.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/exhaustion.hpp"

namespace weft::detail {

result<completion_queue> completion_queue_state::open(const std::shared_ptr<node_context>& node,
                                                      const queue_options& options) {
  if (options.capacity == 0 || options.capacity > (std::size_t{1} << 24U)) {
    return fail(errc::invalid_argument, "a queue's capacity must be from 1 to 2^24");
  }
  return node->check_shard(options.shard)
      .and_then([&] { return setting::make(node, options.wait, options.shard); })
      .and_then([&](setting fixed) {
        const auto queue =
            std::make_shared<completion_queue_state>(std::move(fixed), options.capacity);
        const auto start = [&] {
          node->actors->launch(queue, options.shard);
          return result<>{};
        };
        return node->endpoints.while_open(start).map(
            [&] { return handle_access::wrap<completion_queue>(retiring_with_handles(queue)); });
      });
}

completion_queue_state::completion_queue_state(setting fixed, std::size_t capacity)
    : waitable{std::move(fixed)}, capacity_{capacity}, rings_(node().shards.size() + 2) {
  for (auto& each : rings_) { // A scrape adds them up.
    each.counters = claim_queue_counters(node().metrics, node().metrics->completion_queues());
    each.counters->open.set(&each == &rings_.front() ? 1 : 0);
  }
  rings_.front().counters->capacity.set(capacity);
}

bool completion_queue_state::ring::is_empty() {
  const auto lock = std::scoped_lock{mutex};
  return entries.empty();
}

bool completion_queue_state::take_place() noexcept {
  auto taken = taken_.load();
  while (taken < capacity_ && !taken_.compare_exchange_weak(taken, taken + 1)) {
  }
  return taken < capacity_;
}

void completion_queue_state::free_places(std::size_t count) {
  WEFT_ASSERT(count <= taken_);
  taken_ -= count;
  if (count == 0 || !awaited_) {
    return;
  }
  auto lock = std::unique_lock{mutex_};
  awaited_ = false;
  const auto woken = std::exchange(waiters_, {});
  lock.unlock();
  for (const auto& [waiter, wake] : woken) {
    wake();
  }
}

bool completion_queue_state::has_place_or_wait(std::uint64_t waiter,
                                               const std::function<void()>& wake) {
  if (taken_ < capacity_) {
    return true;
  }
  const auto lock = std::scoped_lock{mutex_};
  awaited_ = true;
  waiters_[waiter] = wake;
  return taken_ < capacity_;
}

void completion_queue_state::add(std::size_t shard, full_entry&& entry) {
  const auto whole = critical_section{};
  const bool failed = static_cast<bool>(entry.failure);
  auto lock = failed ? std::unique_lock{mutex_} : std::unique_lock{mutex_, std::defer_lock};
  auto& target = failed ? rings_.back() : rings_[shard];
  auto ring_lock = std::unique_lock{target.mutex};
  if (!target.counters) {
    ring_lock.unlock();
    lock = {};
    return free_places(1);
  }
  (failed ? target.counters->failures : target.counters->successes).add();
  target.counters->depth.move(0, 1);
  target.entries.push(std::move(entry));
  const bool is_announced = announced_.load(std::memory_order_acquire);
  ring_lock.unlock();
  if (failed) {
    has_rare_entries_ = true;
    announce(lock);
  } else if (!is_announced) {
    lock.lock();
    if (!target.is_empty()) { // A reader may have been quicker.
      announce(lock);
    }
  }
}

void completion_queue_state::announce(std::unique_lock<std::mutex>& lock) {
  const bool was_empty = !news();
  announce_news();
  announced_.store(true, std::memory_order_release);
  lock.unlock();
  if (was_empty && has_subscriber()) {
    actor().send(items_ready{});
  }
}

void completion_queue_state::put_back(std::span<full_entry> items) {
  auto lock = std::unique_lock{mutex_};
  for (; !items.empty(); items = items.first(items.size() - 1)) {
    auto& newest = items.back();
    auto& target = rings_[rings_.size() - (newest.failure ? 1 : 2)];
    const auto ring_lock = std::scoped_lock{target.mutex};
    if (!target.counters) {
      return;
    }
    ++taken_; // It may pass the capacity by a batch, until they are read.
    target.counters->depth.move(0, 1);
    target.entries.push_front(std::move(newest));
  }
  has_rare_entries_ = true;
  announce(lock);
}

void completion_queue_state::after_reading(std::unique_lock<std::mutex>& lock, std::size_t count) {
  const auto all_empty = [](std::span<ring> rings) {
    return std::ranges::all_of(rings, [](ring& each) { return each.is_empty(); });
  };
  if (has_rare_entries_) {
    has_rare_entries_ = !all_empty(std::span{rings_}.last(2));
  }
  announced_.store(false, std::memory_order_relaxed);
  if (!has_rare_entries_ && all_empty(std::span{rings_}.first(rings_.size() - 2))) {
    clear_news();
  } else {
    announce_news();
    announced_.store(true, std::memory_order_release);
  }
  lock.unlock();
  free_places(count);
}

std::optional<full_entry> completion_queue_state::read_error() {
  auto oldest = std::optional<full_entry>{};
  auto lock = std::unique_lock{mutex_};
  after_reading(lock,
                take_from(rings_.back(), 1, [&](full_entry& found) { oldest = std::move(found); }));
  return oldest;
}

result<> completion_queue_state::wait(duration timeout) {
  auto lock = std::unique_lock{mutex_};
  return block(lock, deadline_after(timeout), [this] { return news(); });
}

void completion_queue_state::take_batch(std::vector<full_entry>& items) {
  const auto take = [&items](full_entry& oldest) {
    // The subscriber's core had this memory last.
    for (const auto ahead : {4096U, 4096U + 64, 4096U + 128}) {
      prefetch_to_write(items.data() + items.size(), ahead);
    }
    items.push_back(std::move(oldest));
  };
  auto lock = std::unique_lock{mutex_};
  if (!news()) {
    return;
  }
  items.reserve(std::min(max_feed_batch, taken_.load()));
  take_from(rings_.back(), max_feed_batch, take);
  take_successes(max_feed_batch - items.size(), take);
  after_reading(lock, items.size());
}

void completion_queue_state::retire() {
  auto dropped = std::vector<fifo<full_entry>>{}; // Outside the locks.
  std::size_t count = 0;
  auto lock = std::unique_lock{mutex_};
  for (auto& each : rings_) {
    const auto ring_lock = std::scoped_lock{each.mutex};
    each.counters.reset();
    count += dropped.emplace_back(std::exchange(each.entries, {})).size();
  }
  after_reading(lock, count);
  actor().send(queue_closed{});
}

} // namespace weft::detail
