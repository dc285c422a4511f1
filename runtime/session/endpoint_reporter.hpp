#pragma once

#include <cstddef>
#include <cstdint>

#include <weft/event.hpp>

#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/session/endpoint_meter.hpp"
#include "runtime/session/negotiated_link.hpp"
#include "runtime/session/session_record.hpp"
#include "transport/protocol/session.hpp"

namespace weft::detail {

/// Keeps an endpoint's info(), counters and gauges up to date. For the shard's owner.
class endpoint_reporter {
public:
  endpoint_reporter(endpoint_state& endpoint, const session_record& record);

  /// The record has its slot.
  void note_peer(const handshake::hello& peer);
  void note_failed_dial(const error& why);
  /// Before the record shows the link. Gives the event for the host.
  [[nodiscard]] endpoint_event note_link(const link_facts& added);
  void note_link_lost(const error& why);
  void note_session_end(const session& ended, const error& cause);

  void note_call(call_outcome outcome) noexcept {
    if (is_answered(outcome)) [[likely]] {
      ++calls_answered_;
      calls_failed_in_a_row_ = 0;
    } else if (is_failure(outcome)) {
      ++calls_failed_;
      ++calls_failed_in_a_row_;
    }
  }

  /// As of the last measure(): the peer has yet to take something, and has taken nothing lately.
  [[nodiscard]] bool awaits_peer() const noexcept { return peer_taking_at_ != never; }

  /// `current` is null once the endpoint has ended. True if the figures may change with no further
  /// activity.
  bool measure(session* current, std::size_t queued_bytes);

private:
  /// Lower is better.
  [[nodiscard]] std::ptrdiff_t rank_of(transport kind) const;

  endpoint_state* endpoint_;
  const session_record* record_;
  shard_counters* counters_;
  endpoint_meter meter_;
  std::uint64_t sent_before_ = 0; ///< In earlier sessions.
  std::uint64_t received_before_ = 0;
  std::uint64_t consumed_ = 0; ///< As of consuming_at_, when the host was last seen to keep up.
  time_point consuming_at_ = never;
  std::uint64_t peer_taken_ = 0; ///< These two are the same for the peer.
  time_point peer_taking_at_ = never;
  std::uint64_t calls_answered_ = 0;
  std::uint64_t calls_failed_ = 0;
  std::uint64_t calls_failed_in_a_row_ = 0;
  transport best_link_ = transport::none;
  std::size_t rails_ = 0;
};

} // namespace weft::detail
