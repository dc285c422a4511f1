#include <algorithm>
#include <string_view>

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
    throw failure{fmt::format("{} operations were sent, {} arrived, and {} were wrong", tally.sent,
                              tally.received, tally.wrong)};
  }
}

/// Touches the buffers, rings and code of the timed run, for no longer than that run.
void warm_up(bench_client& client, std::uint64_t count) {
  constexpr std::uint64_t batch = 16;
  const auto deadline = clock::now() + std::chrono::milliseconds{100};
  for (std::uint64_t done = 0; done < count && clock::now() < deadline; done += batch) {
    client.work().run(std::min(batch, count - done));
  }
  confirm_all(client);
}

latency_report summarise(const latency_histogram& round_trips, const bench_report& report) {
  const double parts = is_one_way_latency(report.plan.test) ? 2 : 1;
  return {.mean = report.elapsed / static_cast<double>(report.count) / parts,
          .p50 = seconds{round_trips.quantile(0.5)} / parts,
          .p99 = seconds{round_trips.quantile(0.99)} / parts,
          .p999 = seconds{round_trips.quantile(0.999)} / parts};
}

bench_report measure(const bench_command& request) {
  const auto& plan = request.plan;
  auto report =
      bench_report{.plan = plan,
                   .threads = request.node.threads,
                   .count = request.count.value_or(default_count(plan.operation_bytes()))};
  auto client = bench_client{request.node, request.address, plan};
  const auto& session = client.session();
  warm_up(client, report.count);
  auto* const round_trips = client.work().round_trips();
  if (round_trips != nullptr) {
    *round_trips = {};
  }
  const auto earlier_pauses = session.pauses().size();

  const auto start = clock::now();
  client.work().run(report.count);
  report.elapsed = clock::now() - start;
  confirm_all(client);
  if (plan.test == bench_test::stream || plan.test == bench_test::tagged) {
    report.elapsed = clock::now() - start; // Only the tally confirms these.
  }
  if (round_trips != nullptr) {
    report.latency = summarise(*round_trips, report);
  }
  report.link = session.server().info().link;
  report.encrypted = session.server().info().encrypted;
  if (const auto breaks = session.pauses().size() - earlier_pauses; breaks > 0) {
    note(fmt::format("broken links replaced during this run: {}; the last: {}", breaks,
                     session.server().info().last_error.message()));
  }
  return report;
}

std::string_view counted_in(bench_test test) {
  switch (test) {
    case bench_test::latency:
    case bench_test::tagged_latency:
    case bench_test::call: return "round trips";
    case bench_test::stream:
    case bench_test::tagged: return "messages";
    default: return "operations";
  }
}

void print_text(const bench_report& report) {
  const auto each = format_bytes(report.plan.size);
  const auto size =
      report.plan.ranges == 0 ? each : fmt::format("{} ranges of {}", report.plan.ranges, each);
  print_line(fmt::format("{} over {}{}: {} {} of {} in {}{}{}", name_of(report.plan.test),
                         to_string(report.link), report.encrypted ? ", encrypted" : "",
                         report.count, counted_in(report.plan.test), size,
                         format_time(report.elapsed), report.plan.lend ? ", lent" : "",
                         report.plan.verify  ? ", every byte checked"
                         : report.plan.touch ? ", every cache line read"
                                             : ""));
  if (const auto& latency = report.latency) {
    print_line(fmt::format("  {} round trip: mean {}, p50 {}, p99 {}, p99.9 {}",
                           is_one_way_latency(report.plan.test) ? "half a" : "a whole",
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
