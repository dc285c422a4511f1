#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include <weft/message.hpp>
#include <weft/transport.hpp>

#include "base/time.hpp"
#include "metrics/cell_list.hpp"
#include "metrics/counter.hpp"
#include "metrics/peer_table.hpp"

namespace weft::detail {

/// Counters for each value of an enumeration.
template <class Counters, std::size_t Size>
struct by_kind {
  template <class Kind>
  [[nodiscard]] Counters& operator[](Kind kind) noexcept {
    return each[static_cast<std::size_t>(kind)];
  }

  std::array<Counters, Size> each{};
};

struct operation_counters {
  counter sent;
  counter sent_bytes;
  counter received;
  counter received_bytes;
};

/// What sessions count for the transport that they are on.
struct traffic_counters {
  by_kind<operation_counters, 8> operations; ///< By operation_kind.
  counter replayed_bytes;
  counter duplicate_bytes;
  counter links_opened;
  counter links_lost;
  counter reconnects;
  counter failovers;
  counter one_sided_operations;
  counter retransmitted_datagrams;
  gauge links;
  gauge fallback_links;
};

enum class refusal_cause : std::uint8_t { authentication, host, limit, incompatible };
enum class supervisor_kind : std::uint8_t {
  runtime,
  notifiers,
  shard,
  nics,
  queues,
  endpoints,
  host
};
enum class rollback_step : std::uint8_t { link, nic, connection };

/// Which of the host's code has run, for the log line that says that it blocked.
struct host_code {
  enum class kind : std::uint16_t { none, callback, message_handler, call_handler };

  kind what = kind::none;
  message_id id{};
};

/// All that one shard counts. It outlives the shard's actors, and shares no cache line with
/// another shard's.
struct alignas(128) shard_counters {
  std::array<traffic_counters, 5> traffic; ///< Indexed by transport.
  time_point next_latency_sample{};        ///< The shard's alone.
  host_code last_host_code{};              ///< The same. The loop clears it as it reads the clock.
  by_kind<histogram, 8> latency;           ///< By operation_kind.
  histogram reconnect_pause;
  counter back_pressure;
  counter undelivered_messages;
  counter callback_exceptions;
  counter blocks;
  counter blocked_ns;
  counter dropped_events;
  counter protocol_errors;
  counter dropped_connections;
  counter failed_dials;
  counter session_resets;
  by_kind<counter, 4> refused_peers;  ///< By refusal_cause.
  by_kind<counter, 7> actor_restarts; ///< By supervisor_kind.
  by_kind<counter, 5> port_events;    ///< By port_event::type.

  by_kind<gauge, 5> endpoints; ///< By endpoint_status.
  gauge handshakes;
  gauge send_backlog_bytes;
  gauge send_credit_bytes;
  gauge receive_backlog_bytes;
  gauge stalled_endpoints;
  gauge unlisted_endpoints;
  peer_table peers;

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

/// Of a completion queue or a notifier queue, whose mutex makes it the one writer.
struct queue_counters {
  gauge open;
  gauge depth; ///< Unread entries, or watches.
  gauge capacity;
  counter successes;
  counter failures;
};

} // namespace weft::detail
