#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>

#include <weft/byte_stream.hpp>

// What a stream's two ends say to each other, and its flow control, without I/O. docs/protocol.md
// has the format.

namespace weft::detail {

/// Chosen by the end that opens the stream.
enum class stream_id : std::uint64_t {};

/// The payload of the call that opens a stream.
struct stream_opening {
  static constexpr std::uint64_t expected_magic = 0x316d'6165'7274'7377; // "wstream1"

  [[nodiscard]] static std::optional<stream_opening> parse(std::span<const std::byte> bytes);

  std::uint64_t magic = expected_magic;
  stream_id stream{};
  std::uint64_t credit = 0;
};

enum class stream_frame_kind : std::uint8_t {
  part = 0,      ///< Of an item that goes on in the next frame.
  last_part = 1, ///< Of an item, or all of one.
  end = 2,       ///< No item follows.
  credit = 3,    ///< Its body is the total cost of the parts that may have been begun.
};

/// Begins each message of a stream.
struct stream_frame_header {
  stream_id stream{};
  stream_frame_kind kind{};
  std::uint8_t is_from_client = 0;
  std::array<std::uint8_t, 6> unused{};
};

struct stream_frame {
  [[nodiscard]] static std::optional<stream_frame> parse(std::span<const std::byte> bytes);

  stream_frame_header header;
  std::span<const std::byte> body;
  std::uint64_t credit = 0;
};

/// Items are cut into small messages. So a large one neither holds up other streams nor needs a
/// buffer from the receive budget, and an end cannot overtake it.
inline constexpr std::size_t max_stream_part_bytes = std::size_t{32} << 10U;

/// What an end may send before it has been given any credit.
inline constexpr std::size_t min_stream_window_bytes = std::size_t{64} << 10U;

/// What a part takes of the window. Even an empty item takes memory.
[[nodiscard]] constexpr std::uint64_t stream_cost(std::size_t part_bytes) noexcept {
  return part_bytes + 64;
}

[[nodiscard]] result<> check(const stream_limits& limits);

/// The items that have come and are not yet read. It holds at most a window, a part and an item.
class stream_inbox {
public:
  /// The peer knows of `told_credit`.
  stream_inbox(const stream_limits& limits, std::uint64_t told_credit) noexcept
      : limits_{limits}, credit_{told_credit} {}

  /// For any kind but `credit`. An error is the peer's fault, and ends the stream.
  [[nodiscard]] result<> handle(const stream_frame& frame);

  [[nodiscard]] bool has_item() const noexcept { return !items_.empty(); }
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
  [[nodiscard]] byte_stream::item take();
  void clear() noexcept;

  /// The credit to send, if enough has been freed to be worth a message.
  [[nodiscard]] std::optional<std::uint64_t> poll_credit() noexcept;

private:
  struct held_item {
    byte_stream::item bytes;
    std::uint64_t cost = 0; ///< That has not been freed.
  };

  stream_limits limits_;
  std::uint64_t credit_;
  std::uint64_t arrived_ = 0;
  std::uint64_t freed_ = 0;
  std::deque<held_item> items_;
  held_item partial_;
  bool has_ended_ = false;
};

} // namespace weft::detail
