#pragma once

// Frames that only a shm link's side ring has. The sender says where the bytes of a large
// transfer are, and the receiver reads them there.

#include "memreg/remote_range.hpp"
#include "transport/protocol/frame.hpp"

namespace weft::detail {

inline constexpr auto reference_frame = frame_type{32};
inline constexpr auto share_frame = frame_type{33};

/// With feature::streamed_chunks: a reference that the sender has taken back.
inline constexpr auto void_reference_frame = frame_type{34};

// With feature::mapped_regions.
inline constexpr auto named_share_frame = frame_type{35};
inline constexpr auto loan_frame = frame_type{36};

/// A slot holds one of the sender's regions, mapped at the receiver.
struct slot_range {
  [[nodiscard]] constexpr bool contains(std::uint64_t slot) const noexcept {
    return slot - first < count;
  }

  std::uint32_t first;
  std::uint32_t count;
};

inline constexpr auto plain_slots = slot_range{0, 16};
inline constexpr auto named_slots = slot_range{32, 256};

/// As a slot: the bounce buffer in the sender's segment.
inline constexpr std::uint32_t bounce_buffer_slot = 17;

/// The most memfds that may have been passed for frames that are still unread.
inline constexpr std::size_t max_unread_shares = 16;

/// Short enough not to hold up a shard.
inline constexpr std::size_t max_reference_bytes = std::size_t{512} << 10U;

/// Stands for a chunk.
struct reference_body {
  bulk_place place;
  std::uint64_t source = 0; ///< An offset in the slot.
  std::uint32_t size = 0;
  std::uint32_t slot = 0;
};

/// Puts the next memfd from the socket in a slot, or with a size of zero empties the slot.
struct share_body {
  std::uint64_t slot = 0;
  std::uint64_t size = 0;
};

/// The same for a region with a trailer. `whole` is all of it, as its descriptor names it.
struct named_share_body {
  std::uint64_t slot = 0;
  remote_range whole;
};

/// Says where a lent message is. With a token of zero, it has to be fetched as any other message.
struct loan_body {
  message_number message = 0;
  std::uint64_t source = 0;
  std::uint64_t size = 0;
  std::uint64_t token = 0; ///< The value that the trailer's `word` has while the loan lasts.
  std::uint32_t word = 0;
  std::uint32_t slot = 0;
};

} // namespace weft::detail
