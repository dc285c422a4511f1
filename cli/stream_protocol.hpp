#pragma once

#include <cstddef>

#include <weft/message.hpp>

// What `weft send` and `weft recv` say to each other:
//
//     offer ->
//           <- go_ahead
//     chunk -> ...
//     end   ->            with the length
//           <- written    with the length, once it is all written
//
// Either may instead say give_up, with a sentence. The sender reads nothing before go_ahead, so one
// that is turned away has not consumed its input.

namespace weft::cli::stream {

/// A domain of its own keeps other programs, `weft bench` among them, from being taken for a peer.
inline constexpr const char* domain_name = "weft-stream";

inline constexpr message_id offer{1};
inline constexpr message_id go_ahead{2};
inline constexpr message_id chunk{3};
inline constexpr message_id end{4};
inline constexpr message_id written{5};
inline constexpr message_id give_up{6};

inline constexpr std::size_t max_chunk_bytes = std::size_t{1} << 20U;

/// For each side. It bounds the memory of a transfer.
inline constexpr std::size_t buffer_count = 12;

} // namespace weft::cli::stream
