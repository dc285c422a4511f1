#pragma once

#include <list>

#include "transport/protocol/session.hpp"
#include "transport/verbs/fragment.hpp"
#include "transport/verbs/packet_lane.hpp"
#include "transport/verbs/remote_key.hpp"

namespace weft::detail {

/// The target's side of one-sided access: lends the peer's NIC keys to regions and grants.
///
/// A key opens exactly that range with exactly its rights, through a window on this link's queue
/// pairs where the device has them. Elsewhere all peers get the one key of a region's pin. A
/// revocation recalls it, and lasts until the peer has returned it or has lost its link for not
/// doing so.
class key_lender {
public:
  key_lender(session& target, const rail_list& rails, packet_lane& lane, domain_memory memory,
             waker& clock, duration patience) noexcept
      : session_{&target},
        rails_{&rails},
        lane_{&lane},
        memory_{std::move(memory)},
        clock_{&clock},
        patience_{patience} {}

  void take_request(const remote_range& wanted);

  /// The peer's later packets wait meanwhile, so the key is there by the time that they are
  /// answered.
  [[nodiscard]] bool binding() const noexcept { return binds_open_ != 0; }

  void finish_bind();

  /// Recalls the keys to what has been revoked.
  void take_back();

  /// False if it was not recalled.
  [[nodiscard]] bool take_return(const key_name& name);

  /// Fails if a recall has gone unanswered for too long.
  [[nodiscard]] result<> check_recalls();

  /// Before the queue pairs are destroyed, which a bound window can prevent.
  void close_windows() noexcept;

  /// After that.
  void release() noexcept { loans_.clear(); }

private:
  struct opening {
    lease pinned{};
    registration own{};
    memory_window window{};
  };

  struct loan {
    lent_region region; ///< First, so that a revocation ends only once the rest has gone.
    key_grant grant;
    std::array<opening, max_rails> openings{};
    time_point due = never;
  };

  [[nodiscard]] bool open_on_every_rail(loan& made);
  void announce_newest();
  void recall(loan& lent);

  session* session_;
  const rail_list* rails_;
  packet_lane* lane_;
  domain_memory memory_;
  waker* clock_;
  duration patience_;
  std::list<loan> loans_; ///< Oldest first.
  std::size_t binds_open_ = 0;
  std::size_t recalled_ = 0;
};

} // namespace weft::detail
