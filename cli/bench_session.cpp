#include "bench_session.hpp"

#include <memory>
#include <optional>

#include "failure.hpp"
#include "node.hpp"
#include "wire_numbers.hpp"

namespace weft::cli {
namespace {

runtime start_host_turned(runtime_options& options) {
  options.threads = threading::host_turned;
  return start_node(options);
}

} // namespace

bench_session::bench_session(runtime_options options, const std::string& address,
                             const bench::plan& plan)
    : node_{start_host_turned(options)},
      service_{value_or_throw(node_.open_domain({.name = bench::domain_name}))},
      poller_{node_.shard()} {
  set_handlers();
  server_ = value_or_throw(service_.connect(address));

  auto patience = dial_patience{"weft bench --listen", options.session_timeout};
  const auto is_unmet = [this] { return server_.info().link == transport::none; };
  while (is_unmet()) {
    patience.check(server_);
    node_.shard().wait(dial_patience::interval);
  }
  send_control(bench::start, encode<3>({static_cast<std::uint64_t>(plan.test), plan.size,
                                        plan.verify ? 1U : 0U}));
}

void bench_session::set_handlers() {
  service_.on_message(bench::tally, [this](message tally) {
    const auto [received, wrong] = decode<2>(tally.bytes()).value();
    tally_ = {.received = received, .wrong = wrong};
    tally_arrived_ = true;
  });
  service_.on_event([this](const endpoint_event& event) {
    if (event.kind == event_kind::resumed) {
      pauses_.push_back(event.pause);
    } else if (event.kind != event_kind::connected && event.kind != event_kind::degraded) {
      note_error(event.cause);
    }
  });
}

bench_tally bench_session::ask_tally() {
  send_control(bench::ask, {});
  return tally_;
}

region_descriptor bench_session::ask_memory() {
  // Shared, since the callback still runs if turn() throws.
  const auto answer = std::make_shared<std::optional<result<parcel>>>();
  insist([&] {
    return server_.call(bench::expose, {}).then([answer](const result<parcel>& reply) {
      *answer = reply;
    });
  });
  while (!answer->has_value()) {
    turn();
  }
  const auto& reply = **answer;
  if (!reply) {
    throw failure{"the server has no memory for this test", reply.error()};
  }
  return value_or_throw(region_descriptor::unpack(reply->bytes()));
}

void bench_session::turn() {
  poller_.turn();
  if (failure_) {
    throw failure{"lost the server", failure_};
  }
}

void bench_session::send_control(message_id id, std::span<const std::byte> bytes) {
  tally_arrived_ = false;
  insist([&] { return server_.send(id, bytes); });
  while (!tally_arrived_) {
    turn();
  }
}

void bench_session::note_error(const error& cause) {
  if (!failure_) {
    failure_ = cause;
  }
}

} // namespace weft::cli
