#include "actors/queues/notifier_queues.hpp"

#include <thread>

#include "actors/queues/feed.hpp"

namespace weft {
namespace detail {

class unmap_queue_state final : public served_queue,
                                public std::enable_shared_from_this<unmap_queue_state> {
public:
  unmap_queue_state(std::unique_ptr<watch_queue> watches, shard_counters& counters,
                    std::shared_ptr<queue_counters> own) noexcept
      : watches_{std::move(watches)}, counters_{&counters}, own_counters_{std::move(own)} {}

  result<watch_id> watch(address_range range, std::uint64_t cookie) {
    auto lock = std::unique_lock{mutex_};
    // Bounded, since threads that keep changing watched memory can keep some event unread for ever.
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds{1};
    while (watches_ && watches_->may_have_event(range) &&
           std::chrono::steady_clock::now() < limit) {
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
    }
    if (!watches_) {
      return fail(errc::closed, "the runtime is gone");
    }
    auto added = watches_->add(range, cookie);
    own_counters_->depth.set(watches_->watches());
    return added;
  }

  void unwatch(watch_id id) {
    const auto lock = std::scoped_lock{mutex_};
    if (watches_) {
      watches_->remove(id);
      own_counters_->depth.set(watches_->watches());
    }
    feed_.drop_returned_if([id](const unmap_event& event) { return event.watch == id; });
  }

  std::optional<unmap_event> poll() {
    const auto lock = std::scoped_lock{mutex_};
    auto next = feed_.take_returned();
    if (next || !watches_) {
      return next;
    }
    next = watches_->take();
    if (next) {
      own_counters_->successes.add();
      own_counters_->depth.set(watches_->watches());
    }
    return next;
  }

  void subscribe(subscriber<unmap_event> target) {
    feed_.subscribe(std::move(target));
    announce();
  }

  [[nodiscard]] std::optional<io_handle> bell() const noexcept override {
    return io_handle{watches_->bell().handle()};
  }

  void quiet() noexcept override { watches_->bell().clear(); }

  void serve() override {
    feed_.push(shared_from_this(), *counters_, [this](std::vector<unmap_event>& events) {
      for (auto next = poll(); next;
           next = events.size() < max_feed_batch ? poll() : std::nullopt) {
        events.push_back(*next);
      }
    });
  }

  void shut_down() override {
    feed_.subscribe({});
    const auto lock = std::scoped_lock{mutex_};
    watches_.reset();
    own_counters_.reset();
  }

private:
  std::mutex mutex_;
  std::unique_ptr<watch_queue> watches_;
  shard_counters* counters_;
  std::shared_ptr<queue_counters> own_counters_;
  feed<unmap_event> feed_;
};

namespace {

class cache_queue final : public served_queue {
public:
  explicit cache_queue(std::shared_ptr<registration_cache> cache) : cache_{std::move(cache)} {}

  [[nodiscard]] std::optional<io_handle> bell() const noexcept override {
    return io_handle{cache_->queue()->bell().handle()};
  }

  void quiet() noexcept override { cache_->queue()->bell().clear(); }
  void serve() override { cache_->collect(); }
  void shut_down() override { cache_.reset(); }

private:
  std::shared_ptr<registration_cache> cache_;
};

} // namespace

result<std::shared_ptr<unmap_queue_state>> start_unmap_queue(node_context& node) {
  return node.world->open_watch_queue().and_then([&](std::unique_ptr<watch_queue> watches) {
    const auto& first = node.shards.front();
    const auto queue = std::make_shared<unmap_queue_state>(
        std::move(watches), *first.counters,
        claim_queue_counters(node.metrics, node.metrics->notifier_queues()));
    const auto start = [&] {
      start_queue_actor(node, node.notifier_supervisor, first.loop, "watches", queue);
      return result<>{};
    };
    return node.endpoints.while_open(start).map([&] { return retiring_with_handles(queue); });
  });
}

std::shared_ptr<registration_cache> start_registration_cache(node_context& node) {
  const auto limits =
      cache_limits{node.options.cache_bytes.value_or(registration_cache::default_bytes()),
                   node.options.cache_entries};
  auto watches = std::unique_ptr<watch_queue>{};
  if (limits.bytes != 0 && limits.entries != 0) {
    watches = node.world->open_watch_queue().value_or(nullptr);
  }
  auto cache = std::make_shared<registration_cache>(std::move(watches), limits,
                                                    memory_counters_of(node.metrics));
  if (cache->queue() != nullptr) {
    start_queue_actor(node, node.notifier_supervisor, node.shards.front().loop, "cache",
                      std::make_shared<cache_queue>(cache));
  }
  return cache;
}

} // namespace detail

unmap_queue::unmap_queue(std::shared_ptr<detail::unmap_queue_state> state) noexcept
    : state_{std::move(state)} {}

result<watch_id> unmap_queue::watch(std::span<const std::byte> range, std::uint64_t cookie) const {
  return detail::address_range::checked(range).and_then([&](detail::address_range checked) {
    return state_ ? detail::set_up([&] { return state_->watch(checked, cookie); })
                  : detail::fail(errc::closed);
  });
}

void unmap_queue::unwatch(watch_id id) const {
  if (state_) {
    state_->unwatch(id);
  }
}

std::optional<unmap_event> unmap_queue::poll() const {
  return state_ ? state_->poll() : std::nullopt;
}

void unmap_queue::subscribe(subscriber<unmap_event> target) const {
  if (state_) {
    state_->subscribe(std::move(target));
  }
}

result<> probe_unmap_notifier() {
  return detail::open_watch_queue().map([](const auto& /*trial*/) {});
}

} // namespace weft
