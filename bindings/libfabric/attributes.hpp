// What the provider offers. docs/libfabric.md has the same for users.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <rdma/fabric.h>

namespace weft::libfabric {

inline constexpr std::string_view provider_name = "weft";

/// The newest interface that the provider has been tested with. It is built from the headers of
/// 1.17, and newer_abi.hpp has what has been added to their structs since.
inline constexpr std::uint32_t newest_api = FI_VERSION(2, 6);

// Capabilities.
inline constexpr std::uint64_t message_caps = FI_MSG | FI_TAGGED;
inline constexpr std::uint64_t access_caps = FI_RMA | FI_ATOMIC;
inline constexpr std::uint64_t message_directions = FI_SEND | FI_RECV;
inline constexpr std::uint64_t remote_directions = FI_REMOTE_READ | FI_REMOTE_WRITE;
inline constexpr std::uint64_t access_directions = FI_READ | FI_WRITE | remote_directions;
inline constexpr std::uint64_t domain_caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
inline constexpr std::uint64_t transmit_caps =
    message_caps | access_caps | FI_SEND | FI_READ | FI_WRITE;
inline constexpr std::uint64_t receive_caps = message_caps | access_caps | FI_RECV |
                                              remote_directions | FI_DIRECTED_RECV | FI_MULTI_RECV |
                                              FI_SOURCE;
inline constexpr std::uint64_t all_caps = transmit_caps | receive_caps | domain_caps;

// The flags that an endpoint may have as its defaults.
inline constexpr std::uint64_t confirmed_levels = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
inline constexpr std::uint64_t transmit_op_flags =
    FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | confirmed_levels;
inline constexpr std::uint64_t receive_op_flags = FI_COMPLETION | FI_MULTI_RECV;

/// The order that a session has anyway.
inline constexpr std::uint64_t free_order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_ATOMIC_RAR |
                                            FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |
                                            FI_ORDER_ATOMIC_WAW;

/// An endpoint that asks for any of these has each of its reads, writes and atomics fenced.
inline constexpr std::uint64_t fenced_order = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR |
                                              FI_ORDER_WAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |
                                              FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW;

// Limits.
inline constexpr std::size_t max_inject_bytes = std::size_t{16} << 10U;
inline constexpr std::size_t max_iovs = 16;
inline constexpr std::size_t max_atomic_words = 256;
inline constexpr std::size_t max_addresses = std::size_t{1} << 22U;
inline constexpr std::size_t max_error_text_bytes = 512;
inline constexpr std::size_t buffered_receive_bytes = std::size_t{1} << 30U; ///< From each peer.

/// For queues, endpoints and the like. Only memory and descriptors limit their number.
inline constexpr std::size_t max_objects = 1024;

/// The transmit and receive sizes. Also the unread entries at which a completion queue holds up
/// new operations, unless it was opened with more.
inline constexpr std::size_t max_queue_depth = std::size_t{1} << 16U;
inline constexpr std::size_t usual_queue_depth = 1024;

} // namespace weft::libfabric
