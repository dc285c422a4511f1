#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <boost/intrusive/set.hpp>
#include <boost/intrusive/unordered_set.hpp>

#include "memreg/pinner.hpp"
#include "memreg/range_index.hpp"
#include "memreg/watch_queue.hpp"
#include "metrics/counters.hpp"

namespace weft::detail {

struct cache_limits {
  std::size_t bytes = 0;
  std::size_t entries = 0;
};

/// Keeps memory pinned after a transfer, so that the next one from it need not register.
///
/// A pin holds pages and not addresses: once the host has replaced a mapping, a device would go on
/// reading the old pages. So an entry is used only while its watch has not fired and no event is
/// still unread, and only memory whose every change gives an event is kept at all. In any doubt
/// there is no lease, and the caller registers for that one transfer. Any thread.
class registration_cache {
public:
  /// Without a queue it keeps nothing.
  registration_cache(std::unique_ptr<watch_queue> queue, cache_limits limits,
                     std::shared_ptr<memory_counters> counters);
  registration_cache(const registration_cache&) = delete;
  registration_cache& operator=(const registration_cache&) = delete;
  ~registration_cache();

  /// Half of the memlock limit, which leaves the rest to queue pairs and regions. Without a limit,
  /// a quarter of the machine's memory.
  [[nodiscard]] static std::size_t default_bytes() noexcept;

  /// Runs `attempt` until it stops saying `memlock_limit`, or no cache has an idle entry left to
  /// evict. All caches give, since the limit is the process's.
  template <class Attempt>
  [[nodiscard]] static auto making_room(const Attempt& attempt) {
    auto outcome = attempt();
    for (std::size_t count = 1;
         !outcome && outcome.error().code() == errc::memlock_limit && evict_anywhere(count);
         count *= 2) {
      outcome = attempt();
    }
    return outcome;
  }

  /// A writable pin that covers `bytes`, or null.
  [[nodiscard]] lease acquire(pinner& device, const_bytes bytes);

  /// Drops the entries whose watches have fired.
  void collect();

  /// Drops the entries of a device that is closing.
  void forget(const pinner& device);

  [[nodiscard]] const watch_queue* queue() const noexcept { return queue_.get(); }

private:
  using page_hook = boost::intrusive::unordered_set_base_hook<
      boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  struct entry : indexed_range, page_hook {
    std::uintptr_t asked_page = 0; ///< Where the last lookup that had to search for it began.
    const pinner* device = nullptr;
    lease held;
    std::uint64_t used_at = 0;
    std::uint64_t filed_at = 0; ///< Its key in by_use_, which a hit leaves alone.
    boost::intrusive::set_member_hook<> use_hook;
    watch_id watch{};
  };

  struct filing_of {
    using type = std::uint64_t;
    type operator()(const entry& each) const noexcept { return each.filed_at; }
  };

  using use_index = boost::intrusive::set<
      entry,
      boost::intrusive::member_hook<entry, boost::intrusive::set_member_hook<>, &entry::use_hook>,
      boost::intrusive::key_of_value<filing_of>>;

  struct page_of {
    using type = std::uintptr_t;
    type operator()(const entry& each) const noexcept { return each.asked_page; }
  };

  using page_index =
      boost::intrusive::unordered_multiset<entry, boost::intrusive::key_of_value<page_of>,
                                           boost::intrusive::constant_time_size<false>>;

  struct merger {
    address_range range;
    std::vector<watch_id> absorbed{};
  };

  [[nodiscard]] static bool evict_anywhere(std::size_t count);

  [[nodiscard]] entry* find(const pinner& device, address_range wanted);
  [[nodiscard]] lease admit(pinner& device, address_range pages);
  [[nodiscard]] merger plan_merger(const pinner& device, address_range pages);
  [[nodiscard]] result<watch_id> add_watch(address_range pages);
  [[nodiscard]] lease pin_within_limits(pinner& device, address_range pages);
  [[nodiscard]] bool evict();
  void drop_invalid();
  void drop(watch_id id);

  std::unique_ptr<watch_queue> queue_;
  cache_limits limits_;
  std::shared_ptr<memory_counters> counters_;

  std::mutex mutex_;
  std::vector<page_index::bucket_type> buckets_;
  std::vector<std::atomic<const entry*>> last_found_; ///< By bucket. Only ever prefetched.
  page_index by_page_{page_index::bucket_traits{buckets_.data(), buckets_.size()}};
  std::unordered_map<watch_id, entry> entries_;
  range_index<entry> by_range_;
  use_index by_use_;
  std::uint64_t uses_ = 0;
};

} // namespace weft::detail
