#pragma once

#include "memreg/region_table.hpp"
#include "memreg/registration_cache.hpp"
#include "transport/link.hpp"
#include "transport/protocol/frame.hpp"
#include "transport/verbs/queue_pair.hpp"

// A large message crosses a verbs link a piece at a time, so that its size does not matter to the
// memlock limit, and registering never holds the shard for long.

namespace weft::detail {

inline constexpr std::size_t piece_bytes = std::size_t{1} << 20U;
inline constexpr std::size_t max_pieces = 2;

/// Tells the receiver where it can read a piece.
struct exposure {
  bulk_place place;
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
  std::uint64_t is_window = 0; ///< If not 0, "read done" has to invalidate the key.
};

/// Keeps a piece pinned: by a lease from a region or the cache, or else by a registration.
class piece_memory {
public:
  /// With `known` null, it always registers. `access` applies only to a registration of its own. If
  /// it `may_shrink`, it covers as much of the start of `bytes` as the memlock limit allows.
  [[nodiscard]] static result<piece_memory> prepare(device& owner, const domain_memory* known,
                                                    const_bytes bytes, unsigned access,
                                                    bool may_shrink) {
    auto made = piece_memory{};
    made.size_ = bytes.size();
    if (known != nullptr) {
      made.leased_ = known->regions->find_pin(owner, bytes, access == IBV_ACCESS_LOCAL_WRITE);
      made.leased_ = made.leased_ ? made.leased_ : known->cache->acquire(owner, bytes);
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
