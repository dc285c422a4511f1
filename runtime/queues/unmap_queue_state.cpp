#include "runtime/queues/unmap_queue_state.hpp"

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace weft::detail {

result<std::shared_ptr<unmap_queue_state>> unmap_queue_state::open(node_context& node) {
  return node.environment->open_watch_queue().and_then([&](std::unique_ptr<watch_queue> watches) {
    const auto queue = std::make_shared<unmap_queue_state>(
        std::move(watches), claim_queue_counters(node.metrics, node.metrics->notifier_queues()));
    const auto start = [&] {
      node.actors->launch(queue);
      return result<>{};
    };
    return node.endpoints.while_open(start).map([&] { return retiring_with_handles(queue); });
  });
}

result<watch_id> unmap_queue_state::watch(address_range range, std::uint64_t cookie) {
  auto lock = std::unique_lock{mutex_};
  // Bounded, since threads that keep changing watched memory can keep some event unread for ever.
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds{1};
  while (watches_ && watches_->may_have_event(range) && std::chrono::steady_clock::now() < limit) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  if (!watches_) {
    return fail(errc::closed, "the runtime is gone");
  }
  auto added = watches_->add(range, cookie);
  counters_->depth.set(watches_->watches());
  return added;
}

void unmap_queue_state::unwatch(watch_id id) {
  const auto lock = std::scoped_lock{mutex_};
  if (watches_) {
    watches_->remove(id);
    counters_->depth.set(watches_->watches());
  }
  returned_.remove_if([id](const unmap_event& event) { return event.watch == id; });
}

std::optional<unmap_event> unmap_queue_state::poll() {
  const auto lock = std::scoped_lock{mutex_};
  if (!returned_.empty()) {
    const auto oldest = returned_.front();
    returned_.pop_front();
    return oldest;
  }
  auto next = watches_ ? watches_->take() : std::nullopt;
  if (next) {
    counters_->successes.add();
    counters_->depth.set(watches_->watches());
  }
  return next;
}

void unmap_queue_state::take_batch(std::vector<unmap_event>& items) {
  for (auto next = poll(); next; next = items.size() < max_feed_batch ? poll() : std::nullopt) {
    items.push_back(*next);
  }
}

void unmap_queue_state::put_back(std::span<unmap_event> items) {
  const auto lock = std::scoped_lock{mutex_};
  returned_.insert(returned_.begin(), items.begin(), items.end());
}

void unmap_queue_state::shut_down() {
  const auto lock = std::scoped_lock{mutex_};
  watches_.reset();
  counters_.reset();
}

} // namespace weft::detail
