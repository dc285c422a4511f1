#include "metrics/registry.hpp"

#include <limits>

#include "base/text.hpp"
#include "base/transports.hpp"

namespace weft::detail {
namespace {

using names = std::initializer_list<const char*>;

// In the order of operation_kind, whose last value is not the host's.
constexpr auto operation_names =
    std::array{"message", "post", "tagged", "put", "get", "atomic", "call"};

constexpr auto authentication_memory = std::chrono::minutes{15};

} // namespace

/// Writes the families of one scrape. A name that ends in `_total` is a counter's.
class metric_page {
public:
  explicit metric_page(const metric_registry& source) noexcept : source_{&source} {}

  [[nodiscard]] std::vector<metric_family> write() && {
    begin("weft_build_info", "Always 1, with weft's version.");
    add({{"version", WEFT_VERSION}}, 1);
    write_traffic();
    write_calls();
    write_links();
    write_endpoints();
    write_failures();
    write_authentication();
    write_queues();
    write_memory();
    write_peers();
    return std::move(families_);
  }

private:
  void write_traffic() {
    by_operation("weft_messages_sent_total",
                 "Operations that entered a session. Replays do not count.",
                 &operation_counters::sent);
    by_operation("weft_sent_bytes_total", "Payload bytes sent, answers included.",
                 &operation_counters::sent_bytes);
    by_operation("weft_messages_received_total", "Peers' operations that were carried out.",
                 &operation_counters::received);
    by_operation("weft_received_bytes_total", "Payload bytes received, answers included.",
                 &operation_counters::received_bytes);
    by_transport("weft_one_sided_operations_total",
                 "Puts, gets and atomics that the NIC carried out without the target.",
                 &traffic_counters::one_sided_operations);
    begin("weft_operation_latency_seconds",
          "From entering a session to the peer's confirmation or answer, for a sample.");
    for (std::size_t kind = 0; kind < operation_names.size(); ++kind) {
      add_histogram({{"operation", operation_names.at(kind)}}, [&](std::size_t shard) -> auto& {
        return source_->shards_[shard].latency.each[kind];
      });
    }
  }

  void write_calls() {
    using both_ends = method_table::both_ends;
    const auto methods = source_->methods_.list();
    const auto total = [](const method_table::method* counted, const auto& read) {
      std::uint64_t all = 0;
      for (const auto& shard : counted->by_shard) {
        all += read(shard);
      }
      return all;
    };
    const auto outcomes = [&](call_counters both_ends::*end, call_outcome last) {
      for (const auto& [label, counted] : methods) {
        for (std::size_t index = 0; index <= static_cast<std::size_t>(last); ++index) {
          const bool has_refusals = static_cast<call_outcome>(index) == call_outcome::not_sent;
          add({{"method", label}, {"outcome", call_outcome_names.at(index)}},
              total(counted, [&](const both_ends& shard) {
                return (shard.*end).outcomes.at(index).value() +
                       (has_refusals ? (shard.*end).refused.load() : 0);
              }));
        }
      }
    };
    const auto latencies = [&](call_counters both_ends::*end) {
      for (const auto& [label, counted] : methods) {
        add_histogram({{"method", label}}, [end, of = counted](std::size_t shard) -> auto& {
          return (of->by_shard[shard].*end).latency;
        });
      }
    };
    begin("weft_calls_made_total", "Calls to peers that have ended, or were not accepted.");
    outcomes(&both_ends::made, call_outcome::not_sent);
    for (const auto& [label, counted] : methods) {
      add({{"method", label}, {"outcome", "would_block"}},
          total(counted, [](const both_ends& shard) { return shard.made.without_room.load(); }));
    }
    begin("weft_calls_served_total", "Peers' calls that have ended.");
    outcomes(&both_ends::served, call_outcome::unknown);
    begin("weft_call_made_duration_seconds", "From the start of a call to its end.");
    latencies(&both_ends::made);
    begin("weft_call_served_duration_seconds", "From the start of a handler to its call's end.");
    latencies(&both_ends::served);
  }

  void write_authentication() {
    const auto dials = source_->refused_dials_.report();
    single("weft_refused_dials_total", "Dials that failed for a key or a certificate.",
           dials.failures);
    std::uint64_t links = 0;
    for (const auto kind : all_transports) {
      links += sum_on(kind, [](const auto& traffic) { return traffic.links.value(); });
    }
    const auto is_failing = [links](const authentication_report& report) {
      return report.failures != 0 && (report.last_error_age < authentication_memory || links == 0);
    };
    begin("weft_authentication_failing",
          "1 for 15 minutes after a handshake failed for a key or a certificate, and after that "
          "while the node has no link.");
    add({{"role", "dialler"}}, is_failing(dials) ? 1 : 0);
    add({{"role", "acceptor"}}, is_failing(source_->refused_peers_.report()) ? 1 : 0);
  }

  void write_links() {
    by_transport("weft_links", "Links that carry a session.", &traffic_counters::links);
    by_transport(
        "weft_fallback_links",
        "Links that are worse than one their endpoint has had, or TCP because RDMA failed.",
        &traffic_counters::fallback_links);
    by_transport("weft_links_opened_total", "Links that were attached to a session.",
                 &traffic_counters::links_opened);
    by_transport("weft_links_lost_total", "Links that broke or fell silent.",
                 &traffic_counters::links_lost);
    by_transport("weft_reconnects_total", "Sessions resumed on a new link.",
                 &traffic_counters::reconnects);
    by_transport("weft_failovers_total", "Sessions resumed on a worse transport or on fewer rails.",
                 &traffic_counters::failovers);
    begin("weft_reconnect_pause_seconds", "How long sessions that resumed were without a link.");
    add_histogram(
        {}, [&](std::size_t shard) -> auto& { return source_->shards_[shard].reconnect_pause; });
    by_transport("weft_replayed_bytes_total", "Bytes of frames sent again on a new link.",
                 &traffic_counters::replayed_bytes);
    by_transport("weft_duplicate_bytes_total",
                 "Bytes of replayed frames dropped as already received.",
                 &traffic_counters::duplicate_bytes);
    by_transport("weft_retransmitted_datagrams_total",
                 "Datagrams that were taken for lost and sent again.",
                 &traffic_counters::retransmitted_datagrams);
    single("weft_nics", "NICs that are allocated.", source_->memory_.nics);
    labelled("weft_port_events_total", "What RDMA devices have reported of their ports.", "event",
             {"up", "down", "removed", "addresses_changed", "queue_pair_failed"},
             &shard_counters::port_events);
  }

  void write_endpoints() {
    labelled("weft_endpoints", "Open endpoints.", "status", {"connecting", "connected", "degraded"},
             &shard_counters::endpoints);
    add({{"status", "draining"}}, sum([](const shard_counters& shard) {
          return shard.endpoints.each[static_cast<std::size_t>(endpoint_status::draining)].value();
        }));
    plain("weft_handshakes", "Incoming connections that have yet to finish their greeting.",
          &shard_counters::handshakes);
    plain("weft_send_backlog_bytes", "Bytes of frames accepted and not yet acknowledged.",
          &shard_counters::send_backlog_bytes);
    plain("weft_send_credit_bytes", "Bytes that peers are ready to take.",
          &shard_counters::send_credit_bytes);
    plain("weft_receive_backlog_bytes", "Bytes of frames that have arrived and wait for delivery.",
          &shard_counters::receive_backlog_bytes);
    plain("weft_stalled_endpoints", "Endpoints whose host has taken nothing of what waits for 1 s.",
          &shard_counters::stalled_endpoints);
    single("weft_back_pressure_total", "Operations refused with would_block.",
           sum([](const shard_counters& shard) {
             return shard.back_pressure.value() + shard.submitter_back_pressure;
           }));
  }

  void write_failures() {
    plain("weft_undelivered_messages_total",
          "Incoming messages with no handler or buffer, or whose handler threw.",
          &shard_counters::undelivered_messages);
    plain("weft_callback_exceptions_total", "Exceptions thrown by the host's callbacks.",
          &shard_counters::callback_exceptions);
    plain("weft_handler_blocks_total",
          "Times that the host's code kept a shard for blocking_threshold or more.",
          &shard_counters::blocks);
    plain("weft_handler_blocked_seconds_total", "How long those lasted.",
          &shard_counters::blocked_ns);
    families_.back().series.back().value /= 1e9;
    plain("weft_dropped_events_total",
          "Events dropped because their subscriber was away or behind.",
          &shard_counters::dropped_events);
    plain("weft_protocol_errors_total",
          "Links dropped because the peer broke the protocol, or a record was damaged.",
          &shard_counters::protocol_errors);
    plain("weft_dropped_connections_total",
          "Incoming connections that were refused or never finished their greeting.",
          &shard_counters::dropped_connections);
    labelled("weft_refused_peers_total", "Incoming connections that were refused.", "reason",
             {"authentication", "host", "limit", "incompatible"}, &shard_counters::refused_peers);
    plain("weft_failed_dials_total", "Handshakes that gave no link to a session without one.",
          &shard_counters::failed_dials);
    plain("weft_session_resets_total", "Sessions that ended other than in order.",
          &shard_counters::session_resets);
    begin("weft_rollbacks_total", "Set-ups that were undone.");
    for (std::size_t index = 0; const auto* step : {"link", "nic", "connection"}) {
      add({{"step", step}}, source_->rollbacks_.each.at(index++));
    }
    labelled("weft_actor_restarts_total", "Actors restarted by their supervisors.", "supervisor",
             {"runtime", "notifiers", "shard", "nics", "queues", "endpoints", "host"},
             &shard_counters::actor_restarts);
  }

  void write_queues() {
    const auto total = [](const cell_list<queue_counters>& queues, auto member) {
      std::uint64_t all = 0;
      queues.for_each([&](const queue_counters& each) { all += (each.*member).value(); });
      return all;
    };
    const auto& completions = source_->completions_;
    single("weft_completion_queues", "Open completion queues.",
           total(completions, &queue_counters::open));
    single("weft_completion_queue_entries", "Entries that have yet to be read.",
           total(completions, &queue_counters::depth));
    single("weft_completion_queue_capacity_entries", "Entries that the queues can hold.",
           total(completions, &queue_counters::capacity));
    begin("weft_completions_total", "Entries added to completion queues.");
    add({{"outcome", "success"}}, total(completions, &queue_counters::successes));
    add({{"outcome", "failure"}}, total(completions, &queue_counters::failures));
    const auto& notifiers = source_->notifiers_;
    single("weft_notifier_queues", "The host's open unmap queues.",
           total(notifiers, &queue_counters::open));
    single("weft_notifier_watches", "Their watches, with those whose event is unread.",
           total(notifiers, &queue_counters::depth));
    single("weft_notifier_events_total", "Events read from them.",
           total(notifiers, &queue_counters::successes));
  }

  void write_memory() {
    const auto& memory = source_->memory_;
    single("weft_receive_budget_bytes", "What retained and allocated payloads may take in all.",
           source_->budget_bytes_);
    single("weft_receive_budget_used_bytes", "What they take.", source_->budget_used_());
    single("weft_cache_hits_total", "Lookups that found a registration.",
           memory.cache_hits.value());
    single("weft_cache_misses_total", "Lookups after which memory had to be registered.",
           memory.cache_misses.value());
    single("weft_cache_evictions_total", "Idle registrations dropped to make room.",
           memory.cache_evictions.value());
    single("weft_cache_invalidations_total", "Registrations dropped because their mapping changed.",
           memory.cache_invalidations.value());
    begin("weft_pinned_bytes", "Memory pinned for transfers, counted once for each device.");
    add({{"holder", "cache"}}, memory.cache_pinned_bytes);
    add({{"holder", "regions"}}, memory.region_pinned_bytes);
    single("weft_regions", "Open regions.", memory.regions);
  }

  void write_peers() {
    // Not summed over the shards, since a counter would fall when the peer left one of them.
    auto peers = std::map<std::pair<std::string, std::size_t>, peer_figures::values>{};
    for (std::size_t index = 0; index < source_->shards_.size(); ++index) {
      for (const auto& [peer, figures] : source_->shards_[index].peers.read()) {
        peers.emplace(std::pair{escaped(peer), index}, figures);
      }
    }
    const auto family = [&](std::string_view name, std::string_view help,
                            peer_figures::index which) {
      begin(name, help);
      for (const auto& [peer, figures] : peers) {
        add({{"peer", peer.first}, {"shard", std::to_string(peer.second)}}, figures[which]);
      }
    };
    family("weft_peer_messages_sent_total", "Operations sent to the peer.", peer_figures::sent);
    family("weft_peer_messages_received_total", "Operations from it.", peer_figures::received);
    family("weft_peer_reconnects_total", "Its sessions resumed.", peer_figures::reconnects);
    family("weft_peer_calls_answered_total", "Calls to it that its handlers answered or failed.",
           peer_figures::calls_answered);
    family("weft_peer_calls_failed_total", "Calls to it that ended otherwise, unless cancelled.",
           peer_figures::calls_failed);
    family("weft_peer_endpoints_stalled", "Endpoints on which it has taken nothing for 1 s.",
           peer_figures::stalled);
    family("weft_peer_send_backlog_bytes", "Bytes that it has yet to acknowledge.",
           peer_figures::send_backlog);
    family("weft_peer_receive_backlog_bytes", "Its bytes that wait for delivery.",
           peer_figures::receive_backlog);
    family("weft_peer_endpoints_down", "Endpoints to it that have no link.", peer_figures::down);
    plain("weft_unlisted_endpoints", "Endpoints whose peers are past the cap on series.",
          &shard_counters::unlisted_endpoints);
  }

  void begin(std::string_view name, std::string_view help) {
    using type = metric_family::type;
    families_.push_back({name, help, name.ends_with("_total") ? type::counter : type::gauge});
  }

  metric_series& add(metric_labels labels, std::uint64_t value) {
    labels.emplace("runtime", escaped(source_->name_));
    return families_.back().series.emplace_back(
        metric_series{std::move(labels), static_cast<double>(value)});
  }

  /// `find` gives each shard's part.
  void add_histogram(metric_labels labels,
                     const std::function<const histogram&(std::size_t)>& find) {
    families_.back().kind = metric_family::type::histogram;
    auto& series = add(std::move(labels), 0);
    for (std::size_t shard = 0; shard < source_->shards_.size(); ++shard) {
      series.value += static_cast<double>(find(shard).sum_ns.value()) / 1e9;
    }
    std::uint64_t count = 0;
    for (std::size_t index = 0; index <= histogram::bounds_ns.size(); ++index) {
      for (std::size_t shard = 0; shard < source_->shards_.size(); ++shard) {
        count += find(shard).buckets.at(index).value();
      }
      series.buckets.emplace_back(index < histogram::bounds_ns.size()
                                      ? static_cast<double>(histogram::bounds_ns.at(index)) / 1e9
                                      : std::numeric_limits<double>::infinity(),
                                  count);
    }
  }

  [[nodiscard]] std::uint64_t sum(
      const std::function<std::uint64_t(const shard_counters&)>& read) const {
    std::uint64_t all = 0;
    for (const auto& shard : source_->shards_) {
      all += read(shard);
    }
    return all;
  }

  void single(std::string_view name, std::string_view help, std::uint64_t value) {
    begin(name, help);
    add({}, value);
  }

  template <class Member>
  void plain(std::string_view name, std::string_view help, Member member) {
    single(name, help, sum([member](const auto& shard) { return (shard.*member).value(); }));
  }

  template <class Member>
  void labelled(std::string_view name, std::string_view help, const char* label, names values,
                Member member) {
    begin(name, help);
    for (std::size_t index = 0; const auto* value : values) {
      add({{label, value}},
          sum([&](const auto& shard) { return (shard.*member).each.at(index).value(); }));
      ++index;
    }
  }

  [[nodiscard]] std::uint64_t sum_on(
      transport kind, const std::function<std::uint64_t(const traffic_counters&)>& read) const {
    return sum(
        [&](const auto& shard) { return read(shard.traffic.at(static_cast<std::size_t>(kind))); });
  }

  template <class Member>
  void by_transport(std::string_view name, std::string_view help, Member member) {
    begin(name, help);
    for (const auto kind : all_transports) {
      add({{"transport", std::string{to_string(kind)}}},
          sum_on(kind, [member](const auto& traffic) { return (traffic.*member).value(); }));
    }
  }

  void by_operation(std::string_view name, std::string_view help,
                    counter operation_counters::*member) {
    begin(name, help);
    for (const auto kind : all_transports) {
      for (std::size_t index = 0; index < operation_names.size(); ++index) {
        add({{"transport", std::string{to_string(kind)}}, {"operation", operation_names.at(index)}},
            sum_on(kind, [&](const auto& traffic) {
              return (traffic.operations.each.at(index).*member).value();
            }));
      }
    }
  }

  const metric_registry* source_;
  std::vector<metric_family> families_;
};

std::vector<metric_family> metric_registry::collect() const {
  return metric_page{*this}.write();
}

std::shared_ptr<queue_counters> claim_queue_counters(std::shared_ptr<metric_registry> registry,
                                                     cell_list<queue_counters>& list) {
  auto& cell = list.claim();
  cell.open.set(1);
  return {&cell, [registry = std::move(registry), &cell](queue_counters* /*same*/) {
            for (auto* level : {&cell.open, &cell.depth, &cell.capacity}) {
              level->set(0);
            }
            cell.release();
          }};
}

} // namespace weft::detail
