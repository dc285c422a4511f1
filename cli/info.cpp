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
    print_line(fmt::format(
        "  {}  {}, {}, MTU {}, {}, NUMA node {}", each.name, each.state, each.link_layer,
        each.mtu_bytes,
        each.speed_gbps > 0 ? fmt::format("{:g} Gb/s", each.speed_gbps) : "speed unknown",
        each.numa_node ? std::to_string(*each.numa_node) : "unknown"));
    print_line(each.usable
                   ? "    usable by verbs and ud"
                   : fmt::format("    not usable: {}\n    remedy: {}", each.reason, each.remedy));
    for (const auto& lack : each.notes) {
      print_line("    " + lack);
    }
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

host_report survey_host(const runtime_options& options) {
  const auto notifier = probe_unmap_notifier();
  return {.transports = probe_transports(options),
          .memlock_bytes = soft_limit(RLIMIT_MEMLOCK),
          .descriptors = soft_limit(RLIMIT_NOFILE),
          .cache_obstacle = notifier ? error{} : notifier.error()};
}

void run(const info_command& request) {
  const auto report = survey_host(request.node);
  request.json ? print_line(as_json(report)) : print_text(report);
}

} // namespace weft::cli
