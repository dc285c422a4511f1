#include "bench_client.hpp"

#include <utility>

#include "bench_protocol.hpp"
#include "failure.hpp"
#include "node.hpp"
#include "wire_numbers.hpp"

namespace weft::cli {
namespace {

constexpr std::size_t max_large_in_flight = 16;

runtime start_host_turned(runtime_options& options) {
  options.threads = threading::host_turned;
  return start_node(options);
}

} // namespace

bench_client::bench_client(runtime_options options, const std::string& address, std::size_t size,
                           bool verify)
    : payloads_{size, verify},
      pool_{2, size},
      node_{start_host_turned(options)},
      poller_{node_.shard()} {
  pool_.fill();
  const auto service = value_or_throw(node_.open_domain({.name = bench::domain_name}));
  set_handlers(service);
  server_ = value_or_throw(service.connect(address));

  auto patience = dial_patience{"weft bench --listen", options.session_timeout};
  while (server_.info().status == endpoint_status::connecting) {
    patience.check(server_);
    node_.shard().wait(dial_patience::interval);
  }
  send_control(bench::start, encode<2>({size, verify ? 1U : 0U}));
}

void bench_client::set_handlers(const domain& service) {
  service.on_message(
      bench::pong, [this](message pong) { handle_pong(pong); },
      [this](const endpoint&, std::size_t size) { return pool_.supply(size); });
  service.on_message(bench::tally, [this](message tally) {
    const auto [received, wrong] = decode<2>(tally.bytes()).value();
    tally_.received = received;
    wrong_at_server_ = wrong;
    tally_arrived_ = true;
  });
  service.on_event([this](const endpoint_event& event) {
    if (event.kind == event_kind::resumed) {
      pauses_.push_back(event.pause);
    } else if (event.kind != event_kind::connected && event.kind != event_kind::degraded) {
      note_error(event.cause);
    }
  });
}

void bench_client::ping_pong(std::uint64_t count, latency_histogram& round_trips) {
  round_trips_ = &round_trips;
  pongs_due_ = count;
  ping_due_ = true;
  last_ping_ = clock::now();
  while (pongs_due_ > 0) {
    if (ping_due_) {
      ping_due_ = !try_send_payload(bench::ping);
    }
    turn();
  }
}

void bench_client::handle_pong(message pong) {
  if (pongs_due_ == 0 || failure_) {
    return;
  }
  tally_.wrong += payloads_.matches(pong.bytes()) ? 0U : 1U;
  payloads_.advance();
  if (--pongs_due_ > 0) {
    ping_due_ = !try_send_payload(bench::ping);
  }
  // After the send, so that the clock is read while the next ping is in flight.
  const auto now = clock::now();
  round_trips_->record(now - std::exchange(last_ping_, now));
}

void bench_client::stream(std::uint64_t count) {
  while (count > 0) {
    if (try_send_payload(bench::data)) {
      payloads_.advance();
      --count;
    } else {
      turn();
    }
  }
}

bench_tally bench_client::confirm() {
  send_control(bench::ask, {});
  return {
      .sent = tally_.sent, .received = tally_.received, .wrong = tally_.wrong + wrong_at_server_};
}

void bench_client::turn() {
  poller_.turn();
  if (failure_) {
    throw failure{"lost the server", failure_};
  }
}

void bench_client::send_control(message_id id, std::span<const std::byte> bytes) {
  tally_arrived_ = false;
  while (!accepted(server_.send(id, bytes))) {
    turn();
  }
  while (!tally_arrived_) {
    turn();
  }
}

bool bench_client::try_send_payload(message_id id) {
  const auto bytes = payloads_.current();
  const bool sent = bytes.size() < large_message_bytes ? accepted(server_.send(id, bytes))
                                                       : try_send_large(id, bytes);
  tally_.sent += sent ? 1U : 0U;
  return sent;
}

bool bench_client::try_send_large(message_id id, std::span<const std::byte> bytes) {
  const auto done = [this](const result<>& outcome) {
    --large_in_flight_;
    if (!outcome) {
      note_error(outcome.error());
    }
  };
  if (large_in_flight_ == max_large_in_flight || !accepted(server_.send(id, bytes, done))) {
    return false;
  }
  ++large_in_flight_;
  return true;
}

bool bench_client::accepted(const result<>& outcome) {
  if (!outcome && outcome.error().code() != errc::would_block) {
    note_error(outcome.error());
  }
  return outcome.has_value();
}

void bench_client::note_error(const error& cause) {
  if (!failure_) {
    failure_ = cause;
  }
}

} // namespace weft::cli
