#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "transport/protocol/session.hpp"

namespace weft::detail {

/// Lays a session's frames end to end for a link that is one byte stream. It copies only control
/// frames: the rest it points at, in the log and in the host's buffers.
///
/// It works in rounds of control frames, then the log, then at most one chunk. So small messages
/// and heartbeats wait for one chunk at most, however large the transfer.
class stream_encoder final : chunk_carrier {
public:
  /// Of one chunk. Spans that are too short to be worth one each are copied together.
  static constexpr std::size_t max_chunk_spans = 256;
  static constexpr std::size_t min_span_bytes = 512;
  static constexpr std::size_t max_parts = max_chunk_spans + 5;
  static constexpr std::size_t max_control_bytes = 6 * sizeof(control_frame);

  /// Call it just after session::attach. With `chunk_bytes` zero, the link moves chunks itself.
  stream_encoder(session& source, std::size_t chunk_bytes) noexcept
      : session_{&source}, chunk_bytes_{chunk_bytes}, position_{source.out().log().head()} {
    if (chunk_bytes != 0) {
      source.set_carrier(*this);
    }
  }

  /// What to write next, with no empty part; empty if there is nothing. It stops short of `limit`.
  [[nodiscard]] std::span<const const_bytes> pending(log_position limit = ~log_position{0});

  /// False only if pending() has no frame but chunks to give.
  [[nodiscard]] bool has_more() const noexcept {
    return backed_up() || position_ != session_->out().log().tail() || session_->has_control();
  }
  /// The first `size` bytes of pending() have been taken.
  void consume(std::size_t size);

  /// All of the log before this has been taken.
  [[nodiscard]] log_position position() const noexcept { return position_; }

  /// Whether a round is partly written.
  [[nodiscard]] bool backed_up() const noexcept { return first_ != parts_.size(); }

  /// Gives memory back if no round is under way.
  void trim();

private:
  void begin_round(log_position limit);
  void add(const_bytes part);
  void add_chunk(const outgoing_chunk& whole);
  void add_prefix(const outgoing_chunk& chunk);
  bool give_back(transfer_id id) noexcept override;

  session* session_;
  std::size_t chunk_bytes_;
  log_position position_;
  log_position round_end_ = 0;
  std::optional<transfer_id> chunk_of_; ///< While the round's chunk is lent.
  std::size_t first_ = 0;
  std::size_t data_begin_ = 0; ///< Which parts are the chunk's data.
  std::size_t data_end_ = 0;
  boost::container::small_vector<const_bytes, 6> parts_;
  std::vector<std::byte> copied_; ///< The chunk's data, if it is not sent in place.
  std::array<std::byte, max_control_bytes> control_{};
  std::array<std::byte, max_filler_bytes + header_bytes + sizeof(bulk_place)> chunk_prefix_{};
};

} // namespace weft::detail
