#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <boost/intrusive/list.hpp>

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
  struct entry : indexed_range, boost::intrusive::list_base_hook<> {
    void forget_shortcut() const noexcept {
      if (shortcut != nullptr && *shortcut == this) {
        *shortcut = nullptr;
      }
    }

    watch_id watch{};
    const pinner* device = nullptr;
    lease held;
    entry** shortcut = nullptr;
  };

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
  std::unordered_map<watch_id, entry> entries_;
  range_index<entry> by_range_;
  std::vector<entry*> shortcuts_; ///< By a hash of the page at which each was last asked for.
  boost::intrusive::list<entry> by_use_; ///< Least recently used first.
};

} // namespace weft::detail
