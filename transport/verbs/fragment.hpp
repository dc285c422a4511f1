// A large message crosses a verbs link a fragment at a time, so that its size does not matter to
// the memlock limit, and registering never holds the shard for long.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "transport/link.hpp"
#include "transport/protocol/session.hpp"
#include "transport/verbs/queue_pair.hpp"
#include "transport/verbs/rail_balance.hpp"

namespace weft::detail {

inline constexpr std::size_t fragment_bytes = std::size_t{1} << 20U;

/// A link's queue pairs. The first carries the packets, and all of them carry fragments.
using rail_list = std::vector<std::unique_ptr<queue_pair>>;

/// How many fragments this side keeps under way on each rail: about 150 µs of the first's speed.
/// More would only make a small message wait longer behind them.
[[nodiscard]] std::size_t fragments_per_rail(const rail_list& rails) noexcept;

[[nodiscard]] rail_balance balance_by_speed(const rail_list& rails) noexcept;

/// Smaller on several rails, so that a single mebibyte is spread too.
[[nodiscard]] std::size_t fragment_limit(const rail_list& rails, const rail_balance& balance,
                                         std::size_t rail) noexcept;

/// Tells the receiver where it can read a fragment.
struct exposure {
  bulk_place place;
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
  std::uint64_t rail = 0;
};

/// Tells the sender that the oldest fragment has been read. Release 0.1 sends only the serial.
struct read_report {
  std::uint64_t serial = 0;
  duration busy{}; ///< As rail_stopwatch gives it.
};

/// Keeps a fragment pinned: by a lease from a region or the cache, or else by a registration.
/// Memory that the kernel will not pin, such as a shared mapping of a file, gets a stand-in to copy
/// through.
class fragment_memory {
public:
  /// With `known` null, it always registers. `access` applies only to a registration of its own. If
  /// it `may_shrink`, it covers as much of the start of `bytes` as the memlock limit allows.
  /// Unless it is for the card to write, a stand-in has a copy of the bytes.
  [[nodiscard]] static result<fragment_memory> prepare(device& owner, const domain_memory* known,
                                                       const_bytes bytes, unsigned access,
                                                       bool may_shrink);

  [[nodiscard]] std::size_t size() const noexcept { return bytes_.size(); }
  [[nodiscard]] bool is_leased() const noexcept { return leased_ != nullptr; }
  [[nodiscard]] ibv_mr& region() const noexcept {
    return leased_ ? device::region_of(*leased_) : *own_;
  }

  /// What the card is to read or write.
  [[nodiscard]] const_bytes for_the_card() const noexcept {
    return stand_in_ ? const_bytes{stand_in_.get(), size()} : bytes_;
  }

  /// The card has written it.
  void finish_writing() const noexcept {
    if (stand_in_) {
      copy_bytes(const_cast<std::byte*>(bytes_.data()), for_the_card());
    }
  }

private:
  [[nodiscard]] result<> register_own(device& owner, unsigned access, bool may_shrink);

  const_bytes bytes_;
  lease leased_;
  mapping stand_in_;
  registration own_;
};

} // namespace weft::detail
