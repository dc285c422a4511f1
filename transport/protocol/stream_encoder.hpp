#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "transport/protocol/session.hpp"

namespace weft::detail {

/// Lays a session's frames end to end for a link that is one byte stream. It copies only control
/// frames: the rest it points at, in the log and in the host's buffers.
///
/// It works in rounds of control frames, then the log, then at most one chunk. So small messages
/// and heartbeats wait for one chunk at most, however large the transfer.
class stream_encoder {
public:
  static constexpr std::size_t max_parts = 6;
  static constexpr std::size_t max_control_bytes = 6 * sizeof(control_frame);

  /// Call it just after session::attach. With `chunk_bytes` zero, the link moves chunks itself.
  stream_encoder(session& source, std::size_t chunk_bytes) noexcept
      : session_{&source}, chunk_bytes_{chunk_bytes}, position_{source.out().log().head()} {}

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
  [[nodiscard]] bool backed_up() const noexcept { return first_ != count_; }

private:
  void begin_round(log_position limit);
  void add(const_bytes part) noexcept;

  session* session_;
  std::size_t chunk_bytes_;
  log_position position_;
  log_position round_end_ = 0;
  std::optional<transfer_id> chunk_of_;
  std::size_t first_ = 0;
  std::size_t count_ = 0;
  std::array<const_bytes, max_parts> parts_{};
  std::array<std::byte, max_control_bytes> control_{};
  std::array<std::byte, header_bytes + sizeof(bulk_place)> chunk_prefix_{};
};

} // namespace weft::detail
