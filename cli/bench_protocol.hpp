#pragma once

#include <cstddef>

#include <weft/message.hpp>

// What a benchmark client and its server say to each other:
//
//     start ->           with the message size, and 1 to check every byte
//           <- tally
//     ping  ->           or data, which gets no answer
//           <- pong
//     ask   ->
//           <- tally     with how many pings and data came, and how many of them were wrong

namespace weft::cli::bench {

inline constexpr const char* domain_name = "weft-bench";

inline constexpr message_id start{1};
inline constexpr message_id ping{2};
inline constexpr message_id pong{3};
inline constexpr message_id data{4};
inline constexpr message_id ask{5};
inline constexpr message_id tally{6};

inline constexpr std::size_t max_size_bytes = std::size_t{1} << 30U;

} // namespace weft::cli::bench
