#include "runtime/session/endpoint_reporter.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include <boost/crc.hpp>

namespace weft::detail {

namespace {

constexpr auto stall_time = std::chrono::seconds{1};

/// Both ends work out the same id from what they have agreed on.
std::uint64_t session_id(std::uint64_t own, const connection_slot& slot) {
  const auto theirs = slot.peer.incarnation;
  const bool own_first =
      slot.peer.scope == numbering::paired ? own < theirs : slot.peer.scope == numbering::dialled;
  const auto parts = std::array{own_first ? own : theirs, own_first ? theirs : own,
                                static_cast<std::uint64_t>(slot.connection)};
  auto hash = boost::crc_optimal<64, 0x42f0e1eba9ea3693>{};
  hash.process_bytes(parts.data(), sizeof parts);
  hash.process_bytes(slot.peer.channel.data(), slot.peer.channel.size());
  return hash.checksum();
}

} // namespace

endpoint_reporter::endpoint_reporter(endpoint_state& endpoint, const session_record& record)
    : endpoint_{&endpoint},
      record_{&record},
      counters_{endpoint.shard().counters},
      meter_{*counters_, endpoint.node().options.max_peer_series} {
  meter_.rename(to_string(endpoint.info().peer_address));
}

void endpoint_reporter::note_peer(const handshake::hello& peer) {
  meter_.rename(peer.name);
  endpoint_->change_info([&](endpoint_info& info) {
    info.peer_name = peer.name;
    info.peer_incarnation = peer.incarnation;
    info.peer_is_local = record_->peer_is_local;
    info.connection_id = static_cast<std::uint64_t>(record_->slot->connection);
    info.session_id = session_id(endpoint_->node().incarnation, *record_->slot);
  });
}

void endpoint_reporter::note_failed_dial(const error& why) {
  counters_->failed_dials.add();
  const auto describe = [&] {
    return "no link to " + to_string(endpoint_->info().peer_address) + ": " + why.message();
  };
  const auto target = endpoint_->target();
  const bool is_unproven = why.code() == errc::authentication_failed;
  if (is_unproven) {
    endpoint_->node().metrics->refused_dials().note({why.code(), describe()});
  }
  // Any other endpoint is about to close, and that is logged.
  const bool goes_on = record_->established || (target && target->options.keep_dialling);
  endpoint_->node().log.write(
      is_exhaustion(why) || (is_unproven && goes_on) ? log_level::warning : log_level::debug,
      describe);
  endpoint_->note_error(why);
}

std::ptrdiff_t endpoint_reporter::rank_of(transport kind) const {
  const auto& order = endpoint_->node().options.transports;
  return std::ranges::find(order, kind) - order.begin();
}

endpoint_event endpoint_reporter::note_link(const link_facts& added) {
  const auto kind = added.kind;
  auto event = endpoint_event{.kind = event_kind::connected};
  const auto now = endpoint_->loop().events().now();
  const auto waited = record_->linked ? duration{} : now - record_->unlinked_at;
  endpoint_->node().storm.note_link(now, waited);
  if (record_->established) {
    const auto before = endpoint_->info().link;
    event.kind = event_kind::resumed;
    event.cause = record_->linked ? error{errc::link_lost, "a newer link took its place"}
                                  : record_->link_error;
    event.pause = waited;
    counters_->on(kind).reconnects.add();
    counters_->on(kind).failovers.add(
        (kind == before ? added.rails < rails_ : rank_of(kind) > rank_of(before)) ? 1 : 0);
    counters_->reconnect_pause.observe(event.pause);
  }
  best_link_ = rank_of(kind) < rank_of(best_link_) ? kind : best_link_;
  rails_ = added.rails;
  counters_->on(kind).links_opened.add();
  endpoint_->change_info([&](endpoint_info& info) {
    info.status = endpoint_status::connected;
    info.link = kind;
    info.epoch = added.epoch;
    info.encrypted = added.encrypted;
    info.fallback = kind != best_link_ || added.rdma_failed;
    info.reconnects += record_->established ? 1 : 0;
  });
  return event;
}

void endpoint_reporter::note_link_lost(const error& why) {
  endpoint_->note_error(why);
  endpoint_->change_info([&](endpoint_info& info) {
    info.status = endpoint_status::degraded;
    counters_->on(info.link).links_lost.add();
  });
  counters_->protocol_errors.add(why.code() == errc::protocol_error ? 1 : 0);
}

void endpoint_reporter::note_session_end(const session& ended, const error& cause) {
  counters_->session_resets.add(record_->established && !is_orderly(cause) ? 1 : 0);
  sent_before_ += ended.out().sent();
  received_before_ += ended.in().delivered();
  consumed_ = 0;
  consuming_at_ = peer_taking_at_ = never;
}

bool endpoint_reporter::measure(session* current, std::size_t queued_bytes) {
  auto reading = endpoint_reading{};
  auto& figures = reading.figures;
  figures[peer_figures::sent] = sent_before_;
  figures[peer_figures::received] = received_before_;
  figures[peer_figures::calls_answered] = calls_answered_;
  figures[peer_figures::calls_failed] = calls_failed_;
  if (current != nullptr) {
    const auto now = endpoint_->loop().now();
    const auto consumed = current->consumed();
    const bool keeps_up =
        current->in().idle() || !record_->linked || std::exchange(consumed_, consumed) != consumed;
    consuming_at_ = keeps_up ? never : std::min(consuming_at_, now);
    reading.stalled = now >= after(consuming_at_, stall_time);
    const auto& out = current->out();
    const bool peer_keeps_up = out.delivered() == out.sent() || !record_->linked ||
                               std::exchange(peer_taken_, out.taken()) != out.taken();
    peer_taking_at_ = peer_keeps_up ? never : std::min(peer_taking_at_, now);
    figures[peer_figures::stalled] = now >= after(peer_taking_at_, stall_time) ? 1 : 0;
    reading.credit_bytes = record_->linked ? current->out().credit_bytes() : 0;
    figures[peer_figures::sent] += current->out().sent();
    figures[peer_figures::received] += current->in().delivered();
    figures[peer_figures::send_backlog] = current->out().backlog_bytes() + queued_bytes;
    figures[peer_figures::receive_backlog] = current->in().backlog_bytes();
    figures[peer_figures::down] = record_->linked ? 0 : 1;
  }
  endpoint_->change_info([&](endpoint_info& info) {
    info.send_backlog_bytes = figures[peer_figures::send_backlog];
    info.receive_backlog_bytes = figures[peer_figures::receive_backlog];
    info.stalled = reading.stalled;
    info.peer_stalled = figures[peer_figures::stalled] != 0;
    info.calls_failed_in_a_row = calls_failed_in_a_row_;
    figures[peer_figures::reconnects] = info.reconnects;
    reading.status = current != nullptr ? info.status : endpoint_status::closed;
    const bool has_link =
        info.status == endpoint_status::connected || info.status == endpoint_status::draining;
    reading.link = has_link ? info.link : transport::none;
    reading.fallback = info.fallback;
  });
  meter_.publish(reading);
  const bool peer_may_stall = current != nullptr && figures[peer_figures::stalled] == 0 &&
                              current->out().delivered() != current->out().sent();
  return record_->linked &&
         (peer_may_stall || (figures[peer_figures::receive_backlog] != 0 && !reading.stalled));
}

} // namespace weft::detail
