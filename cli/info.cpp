#include <sys/resource.h>

#include <algorithm>

#include <fmt/format.h>

#include <weft/unmap_queue.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "reports.hpp"

namespace weft::cli {
namespace {

std::optional<std::uint64_t> soft_limit(int resource) {
  auto limit = rlimit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

void print_text(const host_report& report) {
  print_line("weft " WEFT_VERSION "\n\nTransports");
  for (const auto& each : report.transports) {
    print_line(fmt::format("  {:<7}{}", to_string(each.kind),
                           each.usable ? "usable" : "not usable: " + each.reason));
    if (!each.remedy.empty()) {
      print_line(fmt::format("         remedy: {}", each.remedy));
    }
  }
  const auto rdma = std::ranges::find(report.transports, transport::verbs, &transport_report::kind);
  if (!rdma->ports.empty()) {
    print_line("\nRDMA ports");
  }
  for (const auto& each : rdma->ports) {
    print_line(fmt::format("  {}  {}, {}, MTU {}", each.name, each.state, each.link_layer,
                           each.mtu_bytes));
    for (const auto& gid : each.gids) {
      print_line("    GID " + gid);
    }
  }
  print_line("\nRegistration cache\n  " +
             (report.cache_obstacle ? "not usable, so each large RDMA transfer registers: " +
                                          report.cache_obstacle.message()
                                    : "usable"));
  print_line(
      fmt::format("\nLimits\n  locked memory (ulimit -l)  {}\n  descriptors (ulimit -n)    {}",
                  report.memlock_bytes ? format_bytes(*report.memlock_bytes) : "unlimited",
                  report.descriptors ? std::to_string(*report.descriptors) : "unlimited"));
}

} // namespace

void run(const info_command& request) {
  const auto notifier = probe_unmap_notifier();
  const auto report = host_report{.transports = probe_transports(),
                                  .memlock_bytes = soft_limit(RLIMIT_MEMLOCK),
                                  .descriptors = soft_limit(RLIMIT_NOFILE),
                                  .cache_obstacle = notifier ? error{} : notifier.error()};
  request.json ? print_line(as_json(report)) : print_text(report);
}

} // namespace weft::cli
