#pragma once

#include <array>

#include "base/fifo.hpp"
#include "transport/protocol/session.hpp"
#include "transport/verbs/piece.hpp"

namespace weft::detail {

/// The sending side of large transfers on a verbs link.
///
/// A piece is open to the peer for exactly its bytes, and only until it has been read. Memory that
/// is pinned already gets a window, which the peer's "read done" invalidates as it arrives. Other
/// memory gets a registration of its own. Either is closed before the session has its bytes back.
class piece_exposer {
public:
  piece_exposer(session& source, queue_pair& pair, const domain_memory& memory) noexcept
      : session_{&source}, pair_{&pair}, memory_{memory} {}

  /// Exposes what the peer has pulled, as far as there is room.
  [[nodiscard]] result<> expose_more();

  /// Takes the peer's "read done", with the key that it invalidated. False if it is out of place.
  [[nodiscard]] bool finish(std::optional<std::uint32_t> invalidated);

  /// Before the queue pair is destroyed, which a bound window can prevent.
  void close_windows() noexcept { windows_ = {}; }

  /// After that.
  void release() noexcept { open_ = {}; }

private:
  struct piece {
    message_number message;
    piece_memory memory;
    std::optional<std::uint32_t> window_key{};
  };

  [[nodiscard]] result<> expose(const outgoing_chunk& chunk, piece_memory memory);

  session* session_;
  queue_pair* pair_;
  domain_memory memory_;
  fifo<piece> open_;
  std::array<memory_window, max_pieces> windows_; ///< Used in turn.
  std::size_t exposed_count_ = 0;
};

} // namespace weft::detail
