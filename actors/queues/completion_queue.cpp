
#include "actors/queues/completion_queue_state.hpp"
#include "base/exhaustion.hpp"

namespace weft {
namespace detail {

result<completion_queue> completion_queue_state::open(const std::shared_ptr<node_context>& node,
                                                      const queue_options& options) {
  if (options.capacity == 0 || options.capacity > (std::size_t{1} << 24U)) {
    return fail(errc::invalid_argument, "a queue's capacity must be from 1 to 2^24");
  }
  return node->check_shard(options.shard)
      .and_then([&] { return setting::make(node, options.wait); })
      .and_then([&](setting fixed) {
        const auto& shard = node->shards[options.shard];
        const auto queue = std::make_shared<completion_queue_state>(
            std::move(fixed), options.capacity, *shard.counters,
            claim_queue_counters(node->metrics, node->metrics->completion_queues()));
        const auto start = [&] {
          start_queue_actor(*node, shard.queue_supervisor, shard.loop, "completions", queue);
          return result<>{};
        };
        return node->endpoints.while_open(start).map(
            [&] { return handle_access::wrap<completion_queue>(retiring_with_handles(queue)); });
      });
}

bool completion_queue_state::take_place() noexcept {
  auto taken = taken_.load();
  while (taken < capacity_ && !taken_.compare_exchange_weak(taken, taken + 1)) {
  }
  return taken < capacity_;
}

void completion_queue_state::free_places(std::size_t count) {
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

void completion_queue_state::add(full_entry&& entry) {
  const auto whole = critical_section{};
  auto lock = std::unique_lock{mutex_};
  if (!own_counters_) {
    lock.unlock();
    free_places(1);
    return;
  }
  const bool first = !news() && subscribed_;
  (entry.failure ? own_counters_->failures : own_counters_->successes).add();
  own_counters_->depth.move(0, 1);
  (entry.failure ? failures_ : entries_).push(std::move(entry));
  announce_news();
  lock.unlock();
  if (first) {
    announce();
  }
}

void completion_queue_state::take_back_unseen() {
  const auto whole = critical_section{};
  auto unseen = feed_.take_all_returned();
  taken_ += unseen.size(); // It may pass the capacity by a batch, until they are read.
  for (; !unseen.empty(); unseen.pop_back()) {
    (unseen.back().failure ? failures_ : entries_).push_front(std::move(unseen.back()));
    announce_news();
  }
}

void completion_queue_state::after_reading(std::unique_lock<std::mutex>& lock, std::size_t count) {
  if (own_counters_) {
    own_counters_->depth.set(entries_.size() + failures_.size());
  }
  if (entries_.empty() && failures_.empty()) {
    clear_news();
  }
  lock.unlock();
  free_places(count);
}

template <class Entry>
result<std::size_t> completion_queue_state::read(std::span<Entry> entries) {
  auto lock = std::unique_lock{mutex_};
  take_back_unseen();
  if (!failures_.empty()) {
    return fail(errc::error_pending);
  }
  const auto count = std::min(entries.size(), entries_.size());
  for (auto& entry : entries.first(count)) {
    entry = static_cast<Entry&&>(entries_.front());
    entries_.drop_front();
  }
  after_reading(lock, count);
  return count;
}

std::optional<full_entry> completion_queue_state::read_error() {
  auto lock = std::unique_lock{mutex_};
  take_back_unseen();
  if (failures_.empty()) {
    return std::nullopt;
  }
  auto oldest = failures_.pop();
  after_reading(lock, 1);
  return oldest;
}

result<> completion_queue_state::wait(duration timeout) {
  auto lock = std::unique_lock{mutex_};
  return block(lock, deadline_after(timeout), [this] { return news(); });
}

void completion_queue_state::subscribe(subscriber<full_entry> target) {
  {
    const auto lock = std::scoped_lock{mutex_};
    subscribed_ = static_cast<bool>(target);
  }
  feed_.subscribe(std::move(target));
  announce();
}

void completion_queue_state::serve() {
  {
    const auto lock = std::scoped_lock{mutex_};
    take_back_unseen();
  }
  feed_.push(shared_from_this(), *counters_, [this](std::vector<full_entry>& items) {
    auto lock = std::unique_lock{mutex_};
    items.reserve(std::min(max_feed_batch, entries_.size() + failures_.size()));
    for (auto* line : {&failures_, &entries_}) {
      for (; !line->empty() && items.size() < max_feed_batch; line->drop_front()) {
        // The subscriber's core had this memory last.
        for (const auto ahead : {4096U, 4096U + 64, 4096U + 128}) {
          prefetch_to_write(items.data() + items.size(), ahead);
        }
        items.push_back(std::move(line->front()));
      }
    }
    after_reading(lock, items.size());
  });
}

void completion_queue_state::retire() {
  auto lock = std::unique_lock{mutex_};
  own_counters_.reset();
  take_back_unseen();
  const auto dropped = std::array{std::exchange(entries_, {}), std::exchange(failures_, {})};
  after_reading(lock, dropped[0].size() + dropped[1].size());
  served_queue::retire();
}

void completion_queue_state::shut_down() {
  feed_.subscribe({});
  close();
}

} // namespace detail

template <entry_format Entry>
result<std::size_t> completion_queue::read(std::span<Entry> entries) const {
  return state_ ? state_->read(entries) : detail::fail(errc::closed);
}

template result<std::size_t> completion_queue::read(std::span<context_entry>) const;
template result<std::size_t> completion_queue::read(std::span<msg_entry>) const;
template result<std::size_t> completion_queue::read(std::span<data_entry>) const;
template result<std::size_t> completion_queue::read(std::span<tagged_entry>) const;
template result<std::size_t> completion_queue::read(std::span<full_entry>) const;

std::optional<full_entry> completion_queue::read_error() const {
  return state_ ? state_->read_error() : std::nullopt;
}

result<> completion_queue::wait(duration timeout) const {
  return state_ ? state_->wait(timeout) : detail::fail(errc::closed);
}

void completion_queue::wake() const {
  if (state_) {
    state_->wake();
  }
}

int completion_queue::descriptor() const noexcept {
  return state_ ? state_->descriptor() : -1;
}

void completion_queue::subscribe(subscriber<full_entry> target) const {
  if (state_) {
    state_->subscribe(std::move(target));
  }
}

} // namespace weft
