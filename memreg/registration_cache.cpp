#include "memreg/registration_cache.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/fork.hpp"
#include "memreg/memory_traits.hpp"

namespace weft::detail {
namespace {

// Merging registers the whole anew, so this bounds the time for which a miss holds a shard.
constexpr std::size_t max_merged_bytes = std::size_t{8} << 20U;

constexpr std::size_t bucket_count = 32749; // A prime, so that evenly spaced buffers spread out.

struct cache_list {
  std::mutex mutex; ///< Taken before any cache's own.
  std::vector<registration_cache*> caches;
};

cache_list& all_caches() {
  return per_process<cache_list>();
}

} // namespace

registration_cache::registration_cache(std::unique_ptr<watch_queue> queue, cache_limits limits,
                                       std::shared_ptr<memory_counters> counters)
    : queue_{std::move(queue)},
      limits_{limits},
      counters_{std::move(counters)},
      buckets_(queue_ ? bucket_count : 1),
      last_found_(buckets_.size()) {
  const auto lock = std::scoped_lock{all_caches().mutex};
  all_caches().caches.push_back(this);
}

registration_cache::~registration_cache() {
  const auto lock = std::scoped_lock{all_caches().mutex};
  std::erase(all_caches().caches, this);
}

std::size_t registration_cache::default_bytes() noexcept {
  const auto machine = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) * page_bytes();
  return std::min(memlock_limit().value_or(machine) / 2, machine / 4);
}

bool registration_cache::evict_anywhere(std::size_t count) {
  const auto listing = std::scoped_lock{all_caches().mutex};
  std::size_t evicted = 0;
  for (auto* cache : all_caches().caches) {
    const auto lock = std::scoped_lock{cache->mutex_};
    while (evicted < count && cache->evict()) {
      ++evicted;
    }
  }
  return evicted != 0;
}

lease registration_cache::acquire(pinner& device, const_bytes bytes) {
  const auto wanted = address_range::of(bytes);
  const auto bucket = by_page_.bucket(wanted.pages().begin);
  // These are fetched during the system call.
  const auto* likely = last_found_[bucket].load(std::memory_order_relaxed);
  __builtin_prefetch(&buckets_[bucket]);
  for (const auto offset : {0U, 64U, 127U}) {
    prefetch_to_write(likely, offset);
  }
  // First, so that whatever it saw being read is routed by the time that drop_invalid() looks.
  const bool trusted = queue_ && queue_->settled();
  const auto lock = std::scoped_lock{mutex_};
  if (!trusted) {
    counters_->cache_misses.add();
    return nullptr;
  }
  drop_invalid();
  auto* found = find(device, wanted);
  if (found == nullptr) {
    counters_->cache_misses.add();
    return admit(device, wanted.pages());
  }
  counters_->cache_hits.add();
  found->used_at = ++uses_;
  last_found_[bucket].store(found, std::memory_order_relaxed);
  return found->held;
}

registration_cache::entry* registration_cache::find(const pinner& device, address_range wanted) {
  const auto serves = [&](const entry& candidate) {
    return candidate.device == &device && candidate.range.contains(wanted);
  };
  // Most hits are for a buffer that was sent before, and a walk down a tree misses the processor's
  // cache at every step.
  const auto page = wanted.pages().begin;
  const auto bucket = by_page_.bucket(page);
  if (const auto known = std::find_if(by_page_.begin(bucket), by_page_.end(bucket), serves);
      known != by_page_.end(bucket)) {
    return &*known;
  }
  auto* found = by_range_.find({wanted.begin, wanted.begin + 1}, serves);
  if (found != nullptr) {
    found->page_hook::unlink();
    found->asked_page = page;
    by_page_.insert(*found);
  }
  return found;
}

registration_cache::merger registration_cache::plan_merger(const pinner& device,
                                                           address_range pages) {
  auto plan = merger{pages};
  by_range_.find(pages, [&](const entry& other) {
    // Buffers that lie end to end share a page, which is no reason to register both again.
    if (other.device == &device &&
        (other.range.overlap(pages) > page_bytes() || pages.contains(other.range))) {
      plan.range = plan.range.hull(other.range);
      plan.absorbed.push_back(other.watch);
    }
    return false;
  });
  const auto limit = std::max(pages.size(), std::min(max_merged_bytes, limits_.bytes / 2));
  return plan.range.size() <= limit ? plan : merger{pages};
}

lease registration_cache::admit(pinner& device, address_range pages) {
  if (pages.size() > limits_.bytes) {
    return nullptr;
  }
  if (const auto traits = traits_of(pages);
      !traits || !traits->writable || !traits->private_anonymous) {
    return nullptr;
  }
  const auto plan = plan_merger(device, pages);
  const auto id = add_watch(plan.range);
  if (!id) {
    return nullptr;
  }
  // The caller vouches for its own pages only. The others are as they were pinned if their old
  // watches lasted until the new one was armed.
  const bool intact = std::ranges::all_of(plan.absorbed, [&](watch_id old) {
    drop_invalid();
    return entries_.contains(old);
  });
  auto held = lease{};
  if (intact) {
    std::ranges::for_each(plan.absorbed, [&](watch_id old) { drop(old); });
    held = pin_within_limits(device, plan.range);
  }
  if (!held) {
    queue_->remove(*id);
    return nullptr;
  }
  auto& added = entries_[*id];
  added.range = plan.range;
  added.watch = *id;
  added.device = &device;
  added.held = held;
  by_range_.insert(added);
  added.used_at = added.filed_at = ++uses_;
  by_use_.push_back(added);
  return held;
}

result<watch_id> registration_cache::add_watch(address_range pages) {
  auto id = queue_->add(pages, 0);
  while (!id && id.error().code() == errc::limit_reached && evict()) {
    id = queue_->add(pages, 0);
  }
  return id;
}

lease registration_cache::pin_within_limits(pinner& device, address_range pages) {
  // The bytes include pins that have left the cache and are still leased.
  while (entries_.size() >= limits_.entries ||
         counters_->cache_pinned_bytes + pages.size() > limits_.bytes) {
    if (!evict()) {
      return nullptr;
    }
  }
  auto made = device.pin_memory(pages, true);
  while (!made && made.error().code() == errc::memlock_limit && evict()) {
    made = device.pin_memory(pages, true);
  }
  return made ? counted(std::move(*made), pages.size(), {counters_, &counters_->cache_pinned_bytes})
              : nullptr;
}

bool registration_cache::evict() {
  for (auto next = by_use_.begin(); next != by_use_.end();) {
    auto& oldest = *next;
    if (const auto filed_at = oldest.filed_at; oldest.used_at != filed_at) {
      by_use_.erase(next);
      oldest.filed_at = oldest.used_at;
      by_use_.insert(oldest);
      next = by_use_.upper_bound(filed_at);
    } else if (oldest.held.use_count() == 1) { // Leases are only made under the mutex.
      counters_->cache_evictions.add();
      drop(oldest.watch);
      return true;
    } else {
      ++next;
    }
  }
  return false;
}

void registration_cache::collect() {
  const auto lock = std::scoped_lock{mutex_};
  drop_invalid();
}

void registration_cache::forget(const pinner& device) {
  const auto lock = std::scoped_lock{mutex_};
  for (auto next = by_use_.begin(); next != by_use_.end();) {
    if (const auto& each = *next++; each.device == &device) {
      drop(each.watch);
    }
  }
}

void registration_cache::drop_invalid() {
  while (const auto event = queue_ ? queue_->take() : std::nullopt) {
    counters_->cache_invalidations.add();
    drop(event->watch);
  }
}

void registration_cache::drop(watch_id id) {
  if (const auto found = entries_.find(id); found != entries_.end()) {
    by_range_.erase(found->second);
    by_use_.erase(by_use_.iterator_to(found->second));
    entries_.erase(found);
    queue_->remove(id);
  }
}

} // namespace weft::detail
