#pragma once

#include "transport/link.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace weft::detail {

/// The packets that an encrypted link has under way. The cipher is the limit, and not their number.
inline constexpr std::size_t encrypted_packets = 64;

/// What an encrypted link needs of queue_pair::provide_log, in place of the session's log.
inline constexpr std::size_t encrypted_packet_memory_bytes =
    encrypted_packets * queue_group::packet_bytes;

/// A verbs link that carries TLS records and nothing else. It lends no key, so the peer's NIC can
/// reach none of the host's memory, and large transfers are chunks in the stream.
[[nodiscard]] std::unique_ptr<link> make_encrypted_link(std::unique_ptr<queue_pair> pair,
                                                        std::unique_ptr<stream> connection,
                                                        const link_context& context);

} // namespace weft::detail
