#pragma once

#include "base/fifo.hpp"
#include "memreg/region_table.hpp"
#include "transport/protocol/bulk_out.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/shm/shared_slots.hpp"

namespace weft::detail {

/// Sends a shm link's chunks as references, in one of two ways.
///
/// Bytes in a region that the peer may map are referred to where they are. They stay lent until the
/// peer has read past the frame. All other bytes are copied to the bounce buffer, in pieces so
/// small that the peer copies one out while the next goes in.
///
/// A put always goes by the bounce buffer. This side cannot stop a copy that the peer has begun,
/// and what the host wrote after a cancellation would show in the peer's region.
class bulk_sender {
public:
  /// A shorter span is not worth looking its region up for.
  static constexpr std::size_t min_reference_bytes = std::size_t{16} << 10U;

  /// What the ring must have free for send_next().
  static constexpr std::size_t frame_room = shared_slots::frame_room + sizeof(control_frame);

  bulk_sender(bulk_out& source, region_table& regions, frame_log& ring, mutable_bytes bounce_buffer,
              shared_slots& slots) noexcept
      : out_{&source},
        regions_{&regions},
        ring_{&ring},
        bounce_buffer_{bounce_buffer},
        cells_{layout_for(bounce_buffer)},
        slots_{&slots} {}

  /// Before a row of send_next().
  void begin_burst() noexcept { burst_bytes_ = 0; }

  /// Whether the row has done so much that the shard should see to its other work.
  [[nodiscard]] bool burst_is_over() const noexcept { return burst_bytes_ >= max_burst_bytes; }

  /// Whether the peer has to read before more can be sent.
  [[nodiscard]] bool is_full() const noexcept;

  /// Writes the frame for a loan or a chunk. False if there is nothing to send. Needs !is_full().
  [[nodiscard]] bool send_next();

  /// Gives the session back what the peer has read.
  void reclaim();

  /// Makes void the references to a transfer's bytes that the peer has yet to read past.
  void void_references(transfer_id id) noexcept;

  [[nodiscard]] bool idle() const noexcept { return unread_.empty(); }

  /// Whether the session has yet to get bytes back.
  [[nodiscard]] bool holds_bytes() const noexcept { return lent_ != 0; }

private:
  static constexpr std::size_t max_burst_bytes = std::size_t{512} << 10U;

  struct unread_reference {
    log_position position;
    transfer_id message;
    std::size_t size;
    bool is_lent; ///< It points at the host's memory.
  };

  struct cell_layout {
    std::size_t bytes;
    std::size_t count;
  };

  [[nodiscard]] static cell_layout layout_for(mutable_bytes bounce_buffer) noexcept;
  void offer(const bulk_out::unoffered_loan& loan);
  [[nodiscard]] bool refer_to_region(const outgoing_chunk& chunk);
  void copy_to_bounce_buffer(const outgoing_chunk& whole);
  void refer(const outgoing_chunk& chunk, std::uint64_t source, std::uint32_t slot);

  bulk_out* out_;
  region_table* regions_;
  frame_log* ring_;
  mutable_bytes bounce_buffer_;
  cell_layout cells_;
  shared_slots* slots_;
  fifo<unread_reference> unread_;
  std::size_t unread_bytes_ = 0;
  std::size_t lent_ = 0; ///< How many of unread_.
  std::size_t burst_bytes_ = 0;
  std::size_t next_cell_ = 0;   ///< The bounce buffer's cells are used in turn.
  bulk_place unmappable_until_; ///< The end of the last span that was in no such region.
};

} // namespace weft::detail
