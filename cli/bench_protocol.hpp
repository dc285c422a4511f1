#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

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

inline constexpr std::size_t max_size_bytes = std::size_t{1} << 30U;

struct plan {
  bench_test test = bench_test::latency;
  std::size_t size = 0;
  bool verify = false;
  // The client's own affairs, which the server is not told.
  bool from_region = false;
  bool blocking = false; ///< Each call is made with wait().

  /// How many puts, gets, atomics or receives are under way at once, each with its own buffer.
  [[nodiscard]] constexpr std::size_t slots() const noexcept {
    constexpr std::size_t budget_bytes = std::size_t{4} << 20U;
    const std::size_t most = test == bench_test::tagged_latency ? 2 : 1024;
    return std::clamp<std::size_t>(budget_bytes / std::max<std::size_t>(size, 1), 2, most);
  }
};

/// Says which slot an operation uses.
class slot_ring {
public:
  explicit slot_ring(const plan& chosen) noexcept : count_{chosen.slots()}, size_{chosen.size} {}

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
