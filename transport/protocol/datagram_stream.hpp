#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/bytes.hpp"
#include "base/fifo.hpp"
#include "base/time.hpp"

namespace weft::detail {

struct datagram_header {
  enum class type : std::uint32_t { probe = 1, segment = 2, acknowledgement = 3 };

  std::uint64_t channel = 0;  ///< The receiver's random name for this link.
  std::uint64_t held = 0;     ///< Bit n: segment `expected` + 1 + n has come.
  std::uint32_t sequence = 0; ///< Of a segment.
  std::uint32_t expected = 0; ///< All segments before this have come.
  type what = type::acknowledgement;
  std::uint32_t size = 0; ///< Of what follows.
};

/// A reliable byte stream over datagrams that may be lost, repeated and reordered. It does no I/O
/// and reads no clock.
///
/// A segment is sent again once one that went three places later has been acknowledged, or after a
/// time-out that follows the round trip. The window halves at a loss and grows by one for each
/// window that gets through, which is also all that protects a receive queue that many peers share.
class datagram_stream {
public:
  static constexpr std::uint32_t max_window = 64;

  struct outgoing {
    datagram_header header;
    const_bytes payload{};
    bool again = false;
  };

  /// `segment_bytes` is a multiple of 8, so that frames stay aligned.
  explicit datagram_stream(std::size_t segment_bytes) noexcept : segment_bytes_{segment_bytes} {}

  [[nodiscard]] bool can_write() const noexcept;

  /// Makes one segment of the start of `parts`, and gives its size. Needs can_write().
  std::size_t write(std::span<const const_bytes> parts);

  /// The next datagram to send, which is taken to go now. Valid until the next call of any kind.
  [[nodiscard]] std::optional<outgoing> poll_segment(time_point now);

  /// The same, if the peer is owed an acknowledgement that no segment has carried.
  [[nodiscard]] std::optional<outgoing> poll_acknowledgement();

  /// False if it breaks the protocol.
  [[nodiscard]] bool handle_acknowledgement(const datagram_header& header, time_point now);

  /// True if its payload is next in the stream. One that is early is kept for take_held().
  [[nodiscard]] bool handle_segment(const datagram_header& header, const_bytes payload);

  /// The next segment, if it came early.
  [[nodiscard]] std::optional<std::vector<std::byte>> take_held();

  void handle_time(time_point now);
  [[nodiscard]] time_point deadline() const noexcept { return deadline_; }

  /// The peer has all that was written.
  [[nodiscard]] bool idle() const noexcept { return unacknowledged_.empty(); }
  [[nodiscard]] std::uint32_t window() const noexcept { return window_; }

  /// Gives memory back if nothing is pending.
  void trim();

private:
  enum class fate : std::uint8_t { due, in_flight, arrived };

  struct segment {
    std::vector<std::byte> bytes;
    fate state = fate::due;
    std::uint32_t tries = 0;
    std::uint64_t turn = 0; ///< Counts every sending of any segment.
    time_point sent_at{};
  };

  [[nodiscard]] datagram_header header_for(datagram_header::type what);
  [[nodiscard]] duration timeout() const noexcept;
  void note_arrival(segment& arrived, time_point now);
  void note_loss(segment& lost);

  std::size_t segment_bytes_;

  fifo<segment> unacknowledged_;
  std::vector<std::vector<std::byte>> spare_buffers_;
  std::uint32_t first_ = 0; ///< The sequence number of the first unacknowledged one.
  std::uint32_t due_ = 0;
  std::uint32_t in_flight_ = 0;
  std::uint64_t turns_ = 0;
  std::uint64_t latest_arrived_turn_ = 0;

  std::uint32_t window_ = 4;
  std::uint32_t threshold_ = max_window; ///< Below it the window doubles in a round trip.
  std::uint32_t growth_ = 0;
  std::uint64_t recovery_turn_ = 0; ///< Losses up to here have been reacted to.

  std::optional<duration> round_trip_;
  duration variation_{};
  unsigned timeouts_ = 0; ///< In a row.
  time_point deadline_ = never;

  std::uint32_t expected_ = 0;
  std::uint64_t held_bits_ = 0;
  std::map<std::uint32_t, std::vector<std::byte>> held_;
  bool acknowledgement_owed_ = false;
};

} // namespace weft::detail
