#pragma once

#include "transport/protocol/session.hpp"
#include "transport/verbs/fragment.hpp"
#include "transport/verbs/packet_lane.hpp"

namespace weft::detail {

/// The sending side of large messages on a verbs link. Their fragments take the rails in turn,
/// each as large as its rail is fast.
///
/// A fragment is open to the peer for exactly its bytes, and only until it has been read. Memory
/// that is pinned already gets a window, and other memory a registration of its own. Either is
/// closed before the session has its bytes back.
class rendezvous_source {
public:
  rendezvous_source(session& source, const rail_list& rails, packet_lane& lane,
                    domain_memory memory)
      : session_{&source},
        rails_{&rails},
        lane_{&lane},
        memory_{std::move(memory)},
        depth_{std::min<std::size_t>(fragments_per_rail(rails),
                                     rails.front()->peer_depth().fragments)},
        windows_(rails.size() * depth_),
        balance_{balance_by_speed(rails)} {}

  /// Exposes what the peer has asked for, as far as there is room.
  [[nodiscard]] result<> expose_more();
  [[nodiscard]] bool idle() const noexcept {
    return open_.empty() && session_->out().bulk().empty();
  }

  /// Takes the peer's "read done". False if it is out of place.
  [[nodiscard]] bool take_read_done(const_bytes report);

  /// A window is being closed. The peer's later packets wait, since they may end its message.
  [[nodiscard]] bool closing() const noexcept { return closing_; }

  /// A bind or an invalidation has completed.
  void finish(std::uint64_t tag);

  /// Before the queue pairs are destroyed, which a bound window can prevent.
  void close_windows() noexcept { windows_.clear(); }

  /// After that.
  void release() noexcept { open_ = {}; }

private:
  struct fragment {
    exposure notification;
    fragment_memory memory;
    bool readable;
  };

  /// A message that met the memlock limit. Its rest goes one fragment of that size at a time, which
  /// spares failing registrations and leaves the process some memory to receive with.
  struct cramped_message {
    message_number message;
    std::size_t bytes;
  };

  [[nodiscard]] bool has_room_on(std::size_t rail) const noexcept {
    return exposed_on_[rail] - retired_on_[rail] < depth_;
  }
  [[nodiscard]] memory_window& next_window_of(std::size_t rail) noexcept {
    return windows_[rail * depth_ + exposed_on_[rail] % depth_];
  }
  void expose(std::size_t rail, const outgoing_chunk& chunk, fragment_memory memory);
  void retire_oldest();

  session* session_;
  const rail_list* rails_;
  packet_lane* lane_;
  domain_memory memory_;
  fifo<fragment> open_;
  std::size_t depth_;                  ///< The most fragments that are open on one rail.
  std::vector<memory_window> windows_; ///< That many for each rail, used in turn.
  rail_balance balance_;
  rail_turns turns_;
  std::optional<cramped_message> cramped_;
  std::array<std::uint64_t, max_rails> exposed_on_{};
  std::array<std::uint64_t, max_rails> retired_on_{};
  std::uint64_t retired_ = 0;
  std::size_t announced_ = 0; ///< Of the open ones.
  bool closing_ = false;
};

} // namespace weft::detail
