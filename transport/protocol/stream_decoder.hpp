#pragma once

#include <cstddef>
#include <vector>

#include "transport/protocol/session.hpp"

namespace weft::detail {

/// Cuts a byte stream into frames for a session. Whole frames are handed over where they lie; only
/// one that is split between reads is copied. Each function gives false once the link is gone.
class stream_decoder {
public:
  explicit stream_decoder(session& target) noexcept : session_{&target} {}

  /// For payloads to be aligned, `input` lies at alignment() past a multiple of 8.
  [[nodiscard]] bool feed(const_bytes input);

  /// The last `size` bytes of an RMA notification were left out, since the NIC has put them in
  /// place.
  [[nodiscard]] bool feed_gap(std::size_t size);

  /// The stream's length so far, modulo 8.
  [[nodiscard]] std::size_t alignment() const noexcept { return fed_bytes_ % 8; }

  /// The rest of the chunk under way, in the receiver's buffer. A link can read straight into it,
  /// and then calls fed_directly().
  [[nodiscard]] mutable_bytes direct_target() const noexcept { return target_; }
  [[nodiscard]] bool fed_directly(std::size_t size);

  /// Gives memory back if no frame is split.
  void trim();

private:
  [[nodiscard]] bool feed_whole_frames(const_bytes& input);
  [[nodiscard]] bool feed_split_frame(const_bytes& input);
  [[nodiscard]] bool dispatch(frame_header header, const std::byte* body);
  [[nodiscard]] bool land(std::size_t size);

  session* session_;
  std::vector<std::byte> split_;
  mutable_bytes target_;
  transfer_id target_message_ = 0;
  std::size_t skip_bytes_ = 0; ///< After the target: padding, and the data of a cancelled chunk.
  std::size_t fed_bytes_ = 0;
};

} // namespace weft::detail
