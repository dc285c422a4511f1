#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include <weft/buffer.hpp>
#include <weft/message.hpp>

#include "bench_test.hpp"

// What a benchmark client and its server say to each other:
//
//     start ->           with the plan
//           <- tally
//     ...                the test
//     ask   ->
//           <- tally     with how many payloads came, and how many of them were wrong
//
//     latency   ping, answered by pong
//     stream    data, which gets no answer
//     call      calls to echo
//     tagged    messages whose tags count from 0
//               for tagged-latency, each is answered by a message with the same tag
//     put       puts to each slot of the server's memory in turn; to verify, each followed by check
//     get       gets from the server's memory, which is the block that all payloads lie in
//     atomic    additions of 1 to the server's memory, whose value the tally gives as its count
//
// put, get and atomic begin with a call to expose, which gives the descriptor of that memory.
// A plan is three numbers, and two more if the server has to know more than release 0.1 could.

namespace weft::cli::bench {

inline constexpr const char* domain_name = "weft-bench";

inline constexpr message_id start{1};
inline constexpr message_id ping{2};
inline constexpr message_id pong{3};
inline constexpr message_id data{4};
inline constexpr message_id ask{5};
inline constexpr message_id tally{6};
inline constexpr message_id check{7};
inline constexpr message_id echo{8};
inline constexpr message_id expose{9};

/// Of one operation, with all its ranges.
inline constexpr std::size_t max_size_bytes = std::size_t{1} << 30U;

struct plan {
  bench_test test = bench_test::latency;
  std::size_t size = 0;
  bool verify = false;
  bool from_region = false; ///< The payloads are in memory that weft allocated.
  bool blocking = false;    ///< Each call is made with wait(). The server is not told.
  std::size_t ranges =
      0; ///< Unless zero, each put or get is a transfer of that many, of `size` each.
  bool lend = false;
  bool touch = false;

  [[nodiscard]] constexpr std::size_t operation_bytes() const noexcept {
    return size * std::max<std::size_t>(ranges, 1);
  }

  /// Whether the receiver looks at each payload, which therefore needs a buffer to itself.
  [[nodiscard]] constexpr bool reads_payloads() const noexcept { return verify || touch; }

  /// Why there can be no such test, after the flag that is to blame. Empty if there can.
  [[nodiscard]] constexpr std::pair<std::string_view, std::string_view> flaw() const noexcept {
    const bool is_access = test == bench_test::put || test == bench_test::get;
    if (!takes_size(test, size)) {
      return {"--size", "an atomic has 4 or 8 bytes"};
    }
    if (size > max_size_bytes || ranges > max_transfer_ranges ||
        operation_bytes() > max_size_bytes) {
      return {"--ranges", "a transfer has at most 1500000 ranges, and 1GiB in all"};
    }
    if (ranges != 0 && !is_access) {
      return {"--ranges", "it needs --test put or get"};
    }
    if (lend && test != bench_test::latency && test != bench_test::stream) {
      return {"--lend", "it needs --test latency or stream"};
    }
    if ((from_region || touch) && test == bench_test::atomic) {
      return {touch ? "--touch" : "--from-region", "an atomic has no payload"};
    }
    return {};
  }

  /// How many buffers the puts, gets, atomics or receives take in turn.
  [[nodiscard]] constexpr std::size_t slots() const noexcept {
    constexpr std::size_t budget_bytes = std::size_t{4} << 20U;
    const std::size_t most = test == bench_test::tagged_latency ? 2 : 1024;
    return std::clamp<std::size_t>(budget_bytes / std::max<std::size_t>(operation_bytes(), 1), 2,
                                   most);
  }
};

/// Says which slot an operation uses.
class slot_ring {
public:
  explicit slot_ring(const plan& chosen) noexcept
      : count_{chosen.slots()}, size_{chosen.operation_bytes()} {}

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  [[nodiscard]] std::size_t slot_of(std::uint64_t index) const noexcept {
    // On some processors a division takes as long as a small operation.
    return (count_ & (count_ - 1)) == 0 ? index & (count_ - 1) : index % count_;
  }

  /// Where the payload with this index lands, among the slots' buffers.
  [[nodiscard]] std::size_t offset_of(std::uint64_t index) const noexcept {
    return slot_of(index) * size_;
  }

private:
  std::size_t count_;
  std::size_t size_;
};

} // namespace weft::cli::bench
