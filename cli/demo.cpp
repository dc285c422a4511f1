#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "bench_client.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"
#include "server_process.hpp"
#include "units.hpp"

namespace weft::cli {
namespace {

constexpr std::size_t message_bytes = 4096;
constexpr std::size_t break_count = 5;
constexpr auto time_between_breaks = std::chrono::milliseconds{250};

void stream_a_while(bench_client& client) {
  const auto deadline = clock::now() + time_between_breaks;
  client.run_until([&] { return clock::now() >= deadline; });
}

duration median(std::vector<duration> times) {
  std::ranges::sort(times);
  return times.at(times.size() / 2);
}

/// True if every message arrived once, in order and intact.
bool show(transport kind) {
  const auto server = server_process{kind};
  auto client = bench_client{{.transports = {kind},
                              .threads = threading::host_turned,
                              .session_timeout = std::chrono::seconds{10}},
                             server.address(),
                             {.test = bench_test::stream, .size = message_bytes, .verify = true}};
  const auto start = clock::now();
  stream_a_while(client);
  for (std::size_t breaks = 0; breaks < break_count; ++breaks) {
    client.break_link();
    stream_a_while(client);
  }
  const auto tally = client.confirm();
  const auto rate = static_cast<double>(tally.received) / seconds{clock::now() - start}.count();
  const auto lost = tally.sent - std::min(tally.sent, tally.received);

  print_line(fmt::format(
      "\n{}\n  rate   {}, {}\n  pause  {} at the median, over {} broken links\n"
      "  loss   {} of {} messages lost; {} repeated, out of order or damaged",
      to_string(client.session().server().info().link), format_byte_rate(rate * message_bytes),
      format_message_rate(rate), format_time(median(client.session().pauses())),
      client.session().pauses().size(), lost, tally.sent, tally.wrong));
  return tally.received == tally.sent && tally.wrong == 0;
}

} // namespace

void run(const demo_command& request) {
  print_line(
      fmt::format("Streaming {} messages to a second process, which checks every byte,\n"
                  "and breaking the link {} times meanwhile.",
                  format_bytes(message_bytes), break_count));
  const auto reports = probe_transports();
  bool shown = false;
  bool intact = true;
  for (const auto kind : request.transports) {
    const auto report = std::ranges::find(reports, kind, &transport_report::kind);
    if (report != reports.end() && !report->usable) {
      print_line(fmt::format("\n{}\n  not usable here: {}\n  remedy: {}", to_string(kind),
                             report->reason, report->remedy));
    } else {
      intact = show(kind) && intact;
      shown = true;
    }
  }
  if (!shown) {
    throw failure{"none of those transports is usable here"};
  }
  if (!intact) {
    throw failure{"messages were lost or damaged, which is a bug in weft"};
  }
}

} // namespace weft::cli
