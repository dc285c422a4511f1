#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include <weft/transport.hpp>

namespace weft::detail {

/// One thread adds and any thread reads.
class counter {
public:
  void add(std::uint64_t amount = 1) noexcept {
    // A single writer needs no locked add. Relaxed: the value publishes no other data.
    value_.store(value() + amount, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t value() const noexcept {
    return value_.load(std::memory_order_relaxed);
  }

private:
  std::atomic<std::uint64_t> value_{0};
};

/// What sessions count for the transport that they are on.
struct traffic_counters {
  counter messages_sent;
  counter sent_bytes;
  counter messages_received;
  counter received_bytes;
  counter replayed_bytes;
  counter duplicate_bytes;
  counter links_opened;
  counter links_lost;
  counter one_sided_operations;
  counter retransmitted_datagrams;
};

/// All that one shard counts. It outlives the shard's actors, and shares no cache line with
/// another shard's.
struct alignas(128) shard_counters {
  std::array<traffic_counters, 5> traffic; ///< Indexed by transport.
  counter back_pressure;
  counter undelivered_messages;
  counter callback_exceptions;
  counter protocol_errors;
  counter dropped_connections;
  counter session_resets;
  counter actor_restarts;

  /// The one counter with many writers: threads other than the shard's, when they are refused.
  alignas(128) std::atomic<std::uint64_t> submitter_back_pressure{0};

  [[nodiscard]] traffic_counters& on(transport kind) {
    return traffic.at(static_cast<std::size_t>(kind));
  }
};

/// What a runtime counts of registered memory. The cache's mutex makes it its counters' one writer;
/// any thread changes the levels.
struct alignas(128) memory_counters {
  counter cache_hits;
  counter cache_misses;
  counter cache_evictions;
  counter cache_invalidations;
  std::atomic<std::uint64_t> cache_pinned_bytes{0};
  std::atomic<std::uint64_t> region_pinned_bytes{0};
  std::atomic<std::uint64_t> regions{0};
  std::atomic<std::uint64_t> nics{0};
};

} // namespace weft::detail
