#pragma once

#include "transport/protocol/bulk_in.hpp"
#include "transport/protocol/session.hpp"
#include "transport/verbs/fragment.hpp"
#include "transport/verbs/packet_lane.hpp"

namespace weft::detail {

/// The receiving side of large messages on a verbs link: reads exposed fragments into place. Rails
/// finish in any order, and the session hears of the fragments in theirs.
class rendezvous_reader {
public:
  rendezvous_reader(session& target, const rail_list& rails, packet_lane& lane,
                    domain_memory memory, const waker& clock) noexcept
      : session_{&target},
        rails_{&rails},
        lane_{&lane},
        memory_{std::move(memory)},
        clock_{&clock} {}

  /// False if it has broken the link.
  [[nodiscard]] bool take(const exposure& source);

  [[nodiscard]] result<> read_more();
  [[nodiscard]] bool idle() const noexcept { return open_.empty(); }

  /// A read has completed.
  void finish(std::uint64_t tag);

  /// After the queue pairs are destroyed.
  void release() noexcept { open_ = {}; }

private:
  struct fragment {
    exposure source;
    chunk_room target;                       ///< What has yet to land.
    std::optional<fragment_memory> memory{}; ///< Set once its read is posted.
    bool arrived = false;
    time_point posted_at{};
    duration busy{};
  };

  session* session_;
  const rail_list* rails_;
  packet_lane* lane_;
  domain_memory memory_;
  const waker* clock_;
  rail_stopwatch stopwatch_;
  fifo<fragment> open_;
  std::uint64_t retired_ = 0;
};

} // namespace weft::detail
