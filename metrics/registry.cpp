#include "metrics/registry.hpp"

#include <numeric>

#include "base/transports.hpp"

namespace weft::detail {
namespace {

template <class Group>
struct definition {
  std::string_view name;
  std::string_view help;
  counter Group::*member;
};

constexpr auto by_transport = std::to_array<definition<traffic_counters>>({
    {"weft_messages_sent_total", "Messages that entered a session. Replays do not count.",
     &traffic_counters::messages_sent},
    {"weft_sent_bytes_total", "Payload bytes of the messages sent.", &traffic_counters::sent_bytes},
    {"weft_messages_received_total", "Messages given to a handler.",
     &traffic_counters::messages_received},
    {"weft_received_bytes_total", "Payload bytes of the messages received.",
     &traffic_counters::received_bytes},
    {"weft_replayed_bytes_total", "Bytes of frames sent again on a new link.",
     &traffic_counters::replayed_bytes},
    {"weft_duplicate_bytes_total", "Bytes of replayed frames dropped as already received.",
     &traffic_counters::duplicate_bytes},
    {"weft_links_opened_total", "Links that were attached to a session.",
     &traffic_counters::links_opened},
    {"weft_links_lost_total", "Links that broke or fell silent.", &traffic_counters::links_lost},
    {"weft_one_sided_operations_total",
     "Puts, gets and atomics that the NIC carried out without the target.",
     &traffic_counters::one_sided_operations},
    {"weft_retransmitted_datagrams_total", "Datagrams that were taken for lost and sent again.",
     &traffic_counters::retransmitted_datagrams},
});

constexpr auto plain = std::to_array<definition<shard_counters>>({
    {"weft_undelivered_messages_total",
     "Incoming messages with no handler or buffer, or whose handler threw.",
     &shard_counters::undelivered_messages},
    {"weft_callback_exceptions_total", "Exceptions thrown by the host's callbacks.",
     &shard_counters::callback_exceptions},
    {"weft_protocol_errors_total", "Links dropped because the peer broke the protocol.",
     &shard_counters::protocol_errors},
    {"weft_dropped_connections_total",
     "Incoming connections that were refused or never finished their greeting.",
     &shard_counters::dropped_connections},
    {"weft_session_resets_total", "Sessions that ended other than in order.",
     &shard_counters::session_resets},
    {"weft_actor_restarts_total", "Actors restarted by their supervisors.",
     &shard_counters::actor_restarts},
});

constexpr auto of_the_cache = std::to_array<definition<memory_counters>>({
    {"weft_cache_hits_total", "Lookups that found a registration.", &memory_counters::cache_hits},
    {"weft_cache_misses_total", "Lookups after which memory had to be registered.",
     &memory_counters::cache_misses},
    {"weft_cache_evictions_total", "Idle registrations dropped to make room.",
     &memory_counters::cache_evictions},
    {"weft_cache_invalidations_total", "Registrations dropped because their mapping changed.",
     &memory_counters::cache_invalidations},
});

void collect_memory(const memory_counters& memory, std::vector<metric_family>& families) {
  for (const auto& metric : of_the_cache) {
    families.push_back({metric.name, metric.help, {{{}, (memory.*metric.member).value()}}});
  }
  families.push_back({"weft_pinned_bytes",
                      "Memory pinned for transfers, counted once for each device.",
                      {{{{"holder", "cache"}}, memory.cache_pinned_bytes},
                       {{{"holder", "regions"}}, memory.region_pinned_bytes}},
                      true});
  families.push_back({"weft_regions", "Open regions.", {{{}, memory.regions}}, true});
  families.push_back({"weft_nics", "NICs that are allocated.", {{{}, memory.nics}}, true});
}

} // namespace

std::vector<metric_family> metric_registry::collect() const {
  const auto sum = [&](const auto& read) {
    return std::transform_reduce(shards_.begin(), shards_.end(), std::uint64_t{0}, std::plus{},
                                 read);
  };

  auto families = std::vector<metric_family>{};
  for (const auto& metric : by_transport) {
    auto& family = families.emplace_back(metric_family{metric.name, metric.help, {}});
    for (const auto kind : all_transports) {
      const auto total = sum([&](const shard_counters& shard) {
        return (shard.traffic.at(static_cast<std::size_t>(kind)).*metric.member).value();
      });
      family.series.push_back({{{"transport", std::string{to_string(kind)}}}, total});
    }
  }
  const auto refused = sum([](const shard_counters& shard) {
    return shard.back_pressure.value() +
           shard.submitter_back_pressure.load(std::memory_order_relaxed);
  });
  families.push_back(
      {"weft_back_pressure_total", "Operations refused with would_block.", {{{}, refused}}});
  for (const auto& metric : plain) {
    const auto total =
        sum([&](const shard_counters& shard) { return (shard.*metric.member).value(); });
    families.push_back({metric.name, metric.help, {{{}, total}}});
  }
  collect_memory(memory_, families);
  return families;
}

} // namespace weft::detail
