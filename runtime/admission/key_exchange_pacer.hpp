#pragma once

#include <cstddef>
#include <functional>

#include <boost/intrusive/list.hpp>

#include "runtime/shard/event_loop.hpp"

namespace weft::detail {

/// Decides when a shard's handshakes do their key exchanges, which take milliseconds each.
///
/// If thousands all went forward in turn, none would finish in time and links would fall silent. So
/// they wait in line, and a turn begins only a millisecond's worth. Those that have begun, and the
/// links, are served in every turn: handshakes finish as fast as they begin.
///
/// Resumptions go first, but one place in eight is for a new session. A handshake that has waited
/// so long that its peer is about to give up goes last, since the work would probably be wasted.
/// Shard thread only.
class key_exchange_pacer {
public:
  /// A place in line. Destroying it leaves the line, even from inside `begin`.
  class ticket : public boost::intrusive::list_base_hook<self_unlinking> {
  public:
    explicit ticket(std::function<void()> begin) noexcept : begin_{std::move(begin)} {}

  private:
    friend class key_exchange_pacer;

    std::function<void()> begin_;
    time_point since_{};
  };

  key_exchange_pacer(event_loop& loop, duration handshake_timeout)
      : loop_{&loop}, patience_{handshake_timeout / 4 * 3}, next_turn_{loop, [this] { serve(); }} {}

  /// The ticket's `begin` is called in a later turn.
  void enqueue(ticket& waiting, bool resuming);

private:
  using line = boost::intrusive::list<ticket, boost::intrusive::constant_time_size<false>>;

  void serve();
  /// Null if all are empty.
  [[nodiscard]] line* next_line();

  event_loop* loop_;
  duration patience_;
  timer next_turn_;
  line resuming_;
  line new_;
  line stale_; ///< Newest first.
  std::size_t begun_ = 0;
};

} // namespace weft::detail
