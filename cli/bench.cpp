#include <algorithm>

#include <fmt/core.h>

#include "bench_client.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"
#include "reports.hpp"

namespace weft::cli {
namespace {

std::uint64_t default_count(std::size_t size) {
  constexpr std::uint64_t volume_bytes = std::uint64_t{4} << 30U;
  return std::min<std::uint64_t>(100'000, volume_bytes / std::max<std::size_t>(size, 1));
}

void confirm_all(bench_client& client) {
  const auto tally = client.confirm();
  if (tally.received != tally.sent || tally.wrong != 0) {
    throw failure{fmt::format("{} messages were sent, {} arrived, and {} were wrong", tally.sent,
                              tally.received, tally.wrong)};
  }
}

/// Touches the buffers, rings and code of the timed run, for no longer than that run.
void warm_up(bench_client& client, bench_test test, std::uint64_t count,
             latency_histogram& round_trips) {
  constexpr std::uint64_t batch = 16;
  const auto deadline = clock::now() + std::chrono::milliseconds{100};
  for (std::uint64_t done = 0; done < count && clock::now() < deadline; done += batch) {
    const auto step = std::min(batch, count - done);
    test == bench_test::latency ? client.ping_pong(step, round_trips) : client.stream(step);
  }
  confirm_all(client);
}

bench_report measure(const bench_command& request) {
  auto report = bench_report{.test = request.test,
                             .size = request.size,
                             .count = request.count.value_or(default_count(request.size)),
                             .verified = request.verify};
  auto round_trips = latency_histogram{};
  auto client = bench_client{request.node, request.address, request.size, request.verify};
  warm_up(client, request.test, report.count, round_trips);
  round_trips = {};
  const auto earlier_pauses = client.pauses().size();

  const auto start = clock::now();
  if (request.test == bench_test::latency) {
    client.ping_pong(report.count, round_trips);
    report.elapsed = clock::now() - start;
    confirm_all(client);
    report.latency = {.mean = report.elapsed / static_cast<double>(report.count) / 2,
                      .p50 = seconds{round_trips.quantile(0.5)} / 2,
                      .p99 = seconds{round_trips.quantile(0.99)} / 2,
                      .p999 = seconds{round_trips.quantile(0.999)} / 2};
  } else {
    client.stream(report.count);
    confirm_all(client);
    report.elapsed = clock::now() - start;
  }
  report.link = client.server().info().link;
  if (const auto breaks = client.pauses().size() - earlier_pauses; breaks > 0) {
    note(fmt::format("broken links replaced during this run: {}; the last: {}", breaks,
                     client.server().info().last_error.message()));
  }
  return report;
}

void print_text(const bench_report& report) {
  print_line(fmt::format(
      "{} over {}: {} {} of {} in {}{}", name_of(report.test), to_string(report.link), report.count,
      report.latency ? "round trips" : "messages", format_bytes(report.size),
      format_time(report.elapsed), report.verified ? ", every byte checked" : ""));
  if (const auto& latency = report.latency) {
    print_line(fmt::format("  half a round trip: mean {}, p50 {}, p99 {}, p99.9 {}",
                           format_time(latency->mean), format_time(latency->p50),
                           format_time(latency->p99), format_time(latency->p999)));
  } else {
    print_line(fmt::format("  {}, {}", format_message_rate(report.messages_per_s()),
                           format_byte_rate(report.bytes_per_s())));
  }
}

} // namespace

void run(const bench_command& request) {
  const auto report = measure(request);
  request.json ? print_line(as_json(report)) : print_text(report);
}

} // namespace weft::cli
