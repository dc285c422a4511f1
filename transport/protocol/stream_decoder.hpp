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

  /// Where the rest of the chunk under way goes. A link can read straight into that, and then calls
  /// fed_directly(). Empty if there is no such chunk, or it is being skipped.
  [[nodiscard]] chunk_room direct_target() {
    return is_in_chunk() ? session_->room_for(chunk_).value_or(chunk_room{}) : chunk_room{};
  }

  [[nodiscard]] bool fed_directly(std::size_t size);
  [[nodiscard]] bool is_in_chunk() const noexcept { return chunk_.size != 0; }

  /// Whether little but chunks has come lately, so that the next frames are likely a large message.
  [[nodiscard]] bool follows_chunk() const noexcept { return fed_bytes_ < chunks_likely_until_; }

  /// Gives memory back if no frame is split.
  void trim();

private:
  [[nodiscard]] bool feed_whole_frames(const_bytes& input);
  [[nodiscard]] bool feed_split_frame(const_bytes& input);
  [[nodiscard]] bool dispatch(frame_header header, const std::byte* body);
  [[nodiscard]] bool feed_chunk(const_bytes& input);
  [[nodiscard]] bool land(std::size_t size);
  void pass(std::size_t size) noexcept;

  session* session_;
  std::vector<std::byte> split_;
  incoming_chunk chunk_;          ///< What has yet to come of the one under way.
  std::size_t padding_bytes_ = 0; ///< After that chunk.
  std::size_t fed_bytes_ = 0;
  std::size_t chunks_likely_until_ = 0; ///< A value of fed_bytes_.
};

} // namespace weft::detail
