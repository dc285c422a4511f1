#pragma once

#include <array>
#include <memory>

#include <boost/circular_buffer.hpp>

#include "memreg/region_table.hpp"
#include "transport/protocol/bulk_out.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/shm/reference.hpp"

namespace weft::detail {

/// Sends a shm link's chunks as references: to the host's memory, which then stays lent until the
/// peer has read past the frame, or to a copy on the bounce buffer.
///
/// A reference to the heap costs the peer a system call and a walk of the page tables. So if the
/// peer finds the bounce buffer quicker, this side copies while the peer has work in hand, and
/// refers when that is running out. Both cores then stay busy.
///
/// A put always goes by the bounce buffer. This side cannot stop a copy that the peer has begun,
/// and what the host wrote after a cancellation would show in the peer's region.
class bulk_sender {
public:
  /// What the peer says of reading this process's heap.
  enum class heap_reads : std::uint8_t { forbidden, slower, quicker };

  /// Below this, a chunk goes into the ring itself.
  static constexpr std::size_t min_reference_bytes = std::size_t{16} << 10U;

  /// What the ring must have free for send_chunk().
  static constexpr std::size_t frame_room = frame_bytes(sizeof(bulk_place) + min_reference_bytes);

  bulk_sender(bulk_out& source, region_table& regions, frame_log& ring, mutable_bytes bounce_buffer,
              const descriptor& socket)
      : out_{&source},
        regions_{&regions},
        ring_{&ring},
        bounce_buffer_{bounce_buffer},
        socket_{&socket} {}

  /// Before a row of send_chunk(). A peer that has run dry gets no copies, since references keep it
  /// busy for longest, and this shard may be as late the next time.
  void begin_burst() noexcept {
    peer_ran_dry_ = loans_.empty();
    burst_bytes_ = 0;
  }

  /// Whether the row has done so much that the shard should see to its other work.
  [[nodiscard]] bool burst_is_over() const noexcept { return burst_bytes_ >= max_burst_bytes; }

  /// False if nothing can be sent now.
  [[nodiscard]] bool send_chunk(heap_reads reads);

  /// Gives the session back what the peer has read.
  void reclaim();

  /// Has the peer unmap one region that is gone. False if there was none.
  bool unshare_one();

  [[nodiscard]] bool idle() const noexcept { return loans_.empty(); }

private:
  static constexpr std::size_t cell_bytes = std::size_t{64} << 10U;
  static constexpr std::size_t max_burst_bytes = std::size_t{1} << 20U;

  struct loan {
    log_position frame_end;
    transfer_id message;
    std::size_t size;
    bool bounced;
  };

  struct slot {
    std::weak_ptr<const region_entry> region;
    bool mapped = false;
  };

  void send_from_heap(const outgoing_chunk& chunk, heap_reads reads);
  void refer(const outgoing_chunk& chunk, std::uint64_t source, std::uint32_t in_slot);
  void copy_to_bounce_buffer(const outgoing_chunk& whole);
  void copy_to_ring(const outgoing_chunk& chunk);
  [[nodiscard]] std::optional<std::uint32_t> slot_for(
      const std::shared_ptr<const region_entry>& region);
  void write(const control_frame& frame) { ring_->append(frame.header, frame.body()); }

  bulk_out* out_;
  region_table* regions_;
  frame_log* ring_;
  mutable_bytes bounce_buffer_;
  const descriptor* socket_;
  /// With room in this, the bounce buffer's next cell is free.
  boost::circular_buffer<loan> loans_{bounce_buffer_.size() / cell_bytes};
  std::size_t unread_bytes_ = 0; ///< Of loans_.
  std::size_t burst_bytes_ = 0;
  std::size_t bytes_since_trial_ = 0;
  std::size_t next_cell_ = 0; ///< The bounce buffer's cells are used in turn.
  bool peer_ran_dry_ = true;
  std::array<slot, share_slots> slots_;
  std::uint32_t shares_ = 0; ///< Slots are reused in turn.
};

} // namespace weft::detail
