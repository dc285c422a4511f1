#pragma once

#include <optional>

#include "base/fifo.hpp"
#include "transport/protocol/session.hpp"
#include "transport/verbs/piece.hpp"

namespace weft::detail {

/// The receiving side of large transfers on a verbs link: reads exposed pieces into place.
class piece_reader {
public:
  piece_reader(session& target, queue_pair& pair, const domain_memory& memory) noexcept
      : session_{&target}, pair_{&pair}, memory_{memory} {}

  /// False if it has broken the link.
  [[nodiscard]] bool take(const exposure& source);

  /// Posts the reads, and the "read done" of finished ones, as far as there is room.
  [[nodiscard]] result<> post_more();

  /// The oldest read has completed.
  void finish();

  [[nodiscard]] bool owes_notices() const noexcept { return !finished_.empty(); }

  /// After the queue pair is destroyed.
  void release() noexcept { open_ = {}; }

private:
  struct piece {
    exposure source;
    mutable_bytes target;                 ///< What has yet to land.
    std::optional<piece_memory> memory{}; ///< Set once its read is posted.
  };

  session* session_;
  queue_pair* pair_;
  domain_memory memory_;
  fifo<piece> open_;
  fifo<exposure> finished_;
};

} // namespace weft::detail
