#pragma once

#include <cstdint>

#include "transport/protocol/frame.hpp"

// Frames that only a shm link's side ring has. The sender says where the bytes of a large
// transfer are, and the receiver copies them from there.

namespace weft::detail {

inline constexpr auto reference_frame = frame_type{32};
inline constexpr auto share_frame = frame_type{33};

/// The regions that one side may have mapped at the other at a time.
inline constexpr std::uint32_t share_slots = 16;

/// As a slot: the sender's whole address space, read with process_vm_readv.
inline constexpr std::uint32_t process_slot = share_slots;

/// As a slot: the bounce buffer in the sender's segment.
inline constexpr std::uint32_t bounce_buffer_slot = share_slots + 1;

/// Long enough to be worth a system call, and short enough not to hold up a shard.
inline constexpr std::size_t max_reference_bytes = std::size_t{512} << 10U;

/// Stands for a chunk.
struct reference_body {
  bulk_place place;
  std::uint64_t source = 0; ///< An offset in the slot's region, or an address.
  std::uint32_t size = 0;
  std::uint32_t slot = 0;
};

/// Puts the next memfd from the socket in a slot, or with a size of zero empties the slot.
struct share_body {
  std::uint64_t slot = 0;
  std::uint64_t size = 0;
};

} // namespace weft::detail
