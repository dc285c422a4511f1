// What an endpoint tells of its peer and its links: info(), events, counters and gauges.

#include <algorithm>

#include <boost/crc.hpp>

#include "actors/endpoint/endpoint_state.hpp"

namespace weft::detail {
namespace {

constexpr auto stall_time = std::chrono::seconds{1};

/// Both ends work out the same id from what they have agreed on.
std::uint64_t session_id(std::uint64_t own, const binding& place) {
  const auto theirs = place.peer.incarnation;
  const bool own_first =
      place.peer.scope == numbering::paired ? own < theirs : place.peer.scope == numbering::dialled;
  const auto parts = std::array{own_first ? own : theirs, own_first ? theirs : own,
                                static_cast<std::uint64_t>(place.connection)};
  auto hash = boost::crc_optimal<64, 0x42f0e1eba9ea3693>{};
  hash.process_bytes(parts.data(), sizeof parts);
  hash.process_bytes(place.peer.channel.data(), place.peer.channel.size());
  return hash.checksum();
}

} // namespace

void endpoint_state::note_peer(const handshake::hello& peer, const binding& place) {
  record_.place = place;
  meter_.rename(peer.name);
  const auto lock = std::scoped_lock{mutex_};
  info_.peer_name = peer.name;
  info_.peer_incarnation = peer.incarnation;
  info_.connection_id = static_cast<std::uint64_t>(place.connection);
  info_.session_id = session_id(node().incarnation, place);
}

void endpoint_state::note_failed_dial(const error& why) {
  counters_->failed_dials.add();
  node().log.write(
      is_exhaustion(why) || (record_.established && why.code() == errc::authentication_failed)
          ? log_level::warning
          : log_level::debug,
      [&] { return "no link to " + to_string(info().peer_address) + ": " + why.message(); });
  const auto lock = std::scoped_lock{mutex_};
  info_.last_error = why;
}

std::ptrdiff_t endpoint_state::rank_of(transport kind) const {
  const auto& order = node().options.transports;
  return std::ranges::find(order, kind) - order.begin();
}

void endpoint_state::note_link(const link_facts& added) {
  const auto kind = added.kind;
  const auto before = info().link;
  auto event = endpoint_event{.kind = event_kind::connected};
  const auto now = loop_->events().now();
  const auto waited = record_.linked ? duration{} : now - record_.unlinked_at;
  node().storm.note_link(now, waited);
  if (std::exchange(record_.established, true)) {
    event.kind = event_kind::resumed;
    event.cause =
        record_.linked ? error{errc::link_lost, "a newer link took its place"} : record_.link_error;
    event.pause = waited;
    counters_->on(kind).reconnects.add();
    counters_->on(kind).failovers.add(
        (kind == before ? added.rails < rails_ : rank_of(kind) > rank_of(before)) ? 1 : 0);
    counters_->reconnect_pause.observe(event.pause);
  }
  best_link_ = rank_of(kind) < rank_of(best_link_) ? kind : best_link_;
  rails_ = added.rails;
  record_.linked = true;
  counters_->on(kind).links_opened.add();
  delivery_.count_on(counters_->on(kind));
  {
    const auto lock = std::scoped_lock{mutex_};
    info_.status = endpoint_status::connected;
    info_.link = kind;
    info_.epoch = added.epoch;
    info_.encrypted = added.encrypted;
    info_.fallback = kind != best_link_ || added.rdma_failed;
    info_.reconnects += event.kind == event_kind::resumed ? 1 : 0;
  }
  measure();
  wake_pairing_waiters();
  session_->out().asked().fail_unrepeatable();
  serve_queue();
  delivery_.emit(std::move(event));
}

void endpoint_state::note_link_lost(const error& why, bool it_worked) {
  record_.linked = false;
  record_.link_error = why;
  record_.unlinked_at = loop_->now();
  if (it_worked) { // A link that never worked buys no time.
    record_.expires_at = after(loop_->now(), node().options.session_timeout);
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    info_.status = endpoint_status::degraded;
    info_.last_error = why;
    counters_->on(info_.link).links_lost.add();
  }
  measure();
  counters_->protocol_errors.add(why.code() == errc::protocol_error ? 1 : 0);
  session_->out().asked().fail_unrepeatable();
  delivery_.emit({.kind = event_kind::degraded, .cause = why});
}

bool endpoint_state::measure() {
  auto reading = endpoint_reading{};
  auto& figures = reading.figures;
  figures[peer_figures::sent] = sent_before_;
  figures[peer_figures::received] = received_before_;
  if (session_) {
    const auto now = loop_->now();
    const auto consumed = session_->consumed();
    if (session_->in().idle() || !record_.linked ||
        std::exchange(record_.consumed, consumed) != consumed) {
      record_.consuming_at = never;
    } else {
      record_.consuming_at = std::min(record_.consuming_at, now);
    }
    reading.stalled = now >= after(record_.consuming_at, stall_time);
    reading.credit_bytes = record_.linked ? session_->out().credit_bytes() : 0;
    figures[peer_figures::sent] += session_->out().sent();
    figures[peer_figures::received] += session_->in().delivered();
    figures[peer_figures::send_backlog] = session_->out().backlog_bytes() + backlog_.weight_bytes();
    figures[peer_figures::receive_backlog] = session_->in().backlog_bytes();
    figures[peer_figures::down] = record_.linked ? 0 : 1;
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    info_.send_backlog_bytes = figures[peer_figures::send_backlog];
    info_.receive_backlog_bytes = figures[peer_figures::receive_backlog];
    info_.stalled = reading.stalled;
    figures[peer_figures::reconnects] = info_.reconnects;

    reading.status = session_ ? info_.status : endpoint_status::closed;
    reading.link = info_.status == endpoint_status::connected ? info_.link : transport::none;
    reading.fallback = info_.fallback;
  }
  const bool may_stall =
      figures[peer_figures::receive_backlog] != 0 && record_.linked && !reading.stalled;
  meter_.publish(reading);
  return may_stall;
}

} // namespace weft::detail
