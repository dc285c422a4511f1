#pragma once

#include "memreg/region_table.hpp"
#include "memreg/registration_cache.hpp"
#include "transport/link.hpp"
#include "transport/protocol/frame.hpp"
#include "transport/verbs/queue_pair.hpp"

// A large message crosses a verbs link a fragment at a time, so that its size does not matter to
// the memlock limit, and registering never holds the shard for long.

namespace weft::detail {

inline constexpr std::size_t fragment_bytes = std::size_t{1} << 20U;
inline constexpr std::size_t fragments_per_rail = 2;

/// A link's queue pairs. The first carries the packets, and all of them carry fragments.
using rail_list = std::vector<std::unique_ptr<queue_pair>>;

/// Smaller on several rails, so that a single mebibyte is spread too.
[[nodiscard]] inline std::size_t fragment_limit(const rail_list& rails, std::size_t rail) noexcept {
  return std::min(rails.size() == 1 ? fragment_bytes : fragment_bytes / 2,
                  rails[rail]->max_transfer_bytes());
}

/// Tells the receiver where it can read a fragment.
struct exposure {
  bulk_place place;
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
  std::uint64_t rail = 0;
};

/// Keeps a fragment pinned: by a lease from a region or the cache, or else by a registration.
class fragment_memory {
public:
  /// With `known` null, it always registers. `access` applies only to a registration of its own. If
  /// it `may_shrink`, it covers as much of the start of `bytes` as the memlock limit allows.
  [[nodiscard]] static result<fragment_memory> prepare(device& owner, const domain_memory* known,
                                                       const_bytes bytes, unsigned access,
                                                       bool may_shrink) {
    auto made = fragment_memory{};
    made.size_ = bytes.size();
    if (known != nullptr) {
      made.leased_ = known->regions->find_pin(owner, bytes, access == IBV_ACCESS_LOCAL_WRITE);
      made.leased_ =
          made.leased_ || !known->cache ? made.leased_ : known->cache->acquire(owner, bytes);
    }
    if (made.leased_) {
      return made;
    }
    auto registered = owner.register_memory(bytes, access);
    while (may_shrink && !registered && registered.error().code() == errc::memlock_limit &&
           made.size_ > page_bytes()) {
      made.size_ /= 2;
      registered = owner.register_memory(bytes.first(made.size_), access);
    }
    return std::move(registered).map([&](registration own) {
      made.own_ = std::move(own);
      return std::move(made);
    });
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool is_leased() const noexcept { return leased_ != nullptr; }
  [[nodiscard]] ibv_mr& region() const noexcept {
    return leased_ ? device::region_of(*leased_) : *own_;
  }

private:
  std::size_t size_ = 0;
  lease leased_;
  registration own_;
};

} // namespace weft::detail
