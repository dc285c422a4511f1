#pragma once

#include <array>
#include <memory>

#include "base/fifo.hpp"
#include "memreg/region_table.hpp"
#include "transport/protocol/bulk_out.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/shm/reference.hpp"

namespace weft::detail {

/// Sends a shm link's chunks by reference where the peer can follow one. A chunk stays lent until
/// the peer has read past its frame.
class lender {
public:
  lender(bulk_out& source, region_table& regions, frame_log& ring, const descriptor& socket)
      : out_{&source}, regions_{&regions}, ring_{&ring}, socket_{&socket} {}

  /// False if the chunk has to be copied. `by_address` says that the peer can read this process.
  [[nodiscard]] bool lend(const outgoing_chunk& chunk, bool by_address);

  /// Gives the session back what the peer has read.
  void reclaim();

  /// Has the peer unmap one region that is gone. False if there was none.
  bool unshare_one();

  /// Frames behind a reference wait for its copy, so only a few may be open.
  [[nodiscard]] bool full() const noexcept { return lent_.size() == 4; }
  [[nodiscard]] bool idle() const noexcept { return lent_.empty(); }

private:
  struct loan {
    log_position frame_end;
    transfer_id message;
  };

  struct slot {
    std::weak_ptr<const permit> region;
    bool mapped = false;
  };

  [[nodiscard]] std::optional<std::uint32_t> slot_for(const std::shared_ptr<const permit>& region);
  void write(const control_frame& frame) { ring_->append(frame.header, frame.body()); }

  bulk_out* out_;
  region_table* regions_;
  frame_log* ring_;
  const descriptor* socket_;
  fifo<loan> lent_;
  std::array<slot, share_slots> slots_;
  std::uint32_t shares_ = 0; ///< Slots are reused in turn.
};

} // namespace weft::detail
