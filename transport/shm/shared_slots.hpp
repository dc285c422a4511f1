#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/descriptor.hpp"
#include "base/fifo.hpp"
#include "memreg/region_table.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/shm/reference.hpp"

namespace weft::detail {

/// Which of this side's regions a shm link's peer has mapped, and in which slots.
class shared_slots {
public:
  /// What the ring must have free for slot_for() or unshare_gone().
  static constexpr std::size_t frame_room =
      named_slots.count * frame_bytes(sizeof(share_body)) + frame_bytes(sizeof(named_share_body));

  /// `named` if the peer has feature::mapped_regions.
  shared_slots(frame_log& ring, const descriptor& socket, bool named) noexcept
      : ring_{&ring}, socket_{&socket}, named_{named} {}

  /// Has the peer map the region, unless it has. Empty if the memfd cannot be passed now.
  [[nodiscard]] std::optional<std::uint32_t> slot_for(
      const std::shared_ptr<const region_entry>& region);

  /// Has the peer unmap the regions that are revoked, which frees their memory.
  void unshare_gone();

private:
  struct slot {
    std::weak_ptr<const region_entry> region;
    std::uint32_t number;
  };

  [[nodiscard]] std::uint32_t take_number();

  frame_log* ring_;
  const descriptor* socket_;
  bool named_;
  std::map<std::uint64_t, slot> by_generation_;
  fifo<log_position> unread_;  ///< The ends of the frames that have a memfd.
  std::uint32_t replaced_ = 0; ///< Once all slots are in use, they are replaced in turn.
};

} // namespace weft::detail
