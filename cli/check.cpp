// `weft check`: which paths to try, and the table of what came of it.
#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "bench_client.hpp"
#include "check_steps.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"
#include "problems.hpp"

namespace weft::cli {
namespace {

using verdict = check_step::verdict;

bool names(const std::vector<std::string>& listed, const std::string& port) {
  return std::ranges::any_of(listed, [&](const std::string& each) {
    return port == each || port.starts_with(each + ':');
  });
}

/// A path that will not be tried has its reason as its only step.
void add_paths(std::vector<check_path>& paths, const transport_report& local,
               const runtime_options& options, bool peer_is_local) {
  if (local.kind == transport::shm && !peer_is_local) {
    paths.push_back({.kind = local.kind,
                     .steps = {{"link", verdict::skipped, "the server is on another host"}}});
    return;
  }
  if (local.ports.empty()) {
    auto& only = paths.emplace_back(check_path{local.kind});
    if (!local.usable) {
      // Nobody who has no card is told that it has failed, unless that was all that was asked for.
      only.steps = {{"link", options.transports.size() == 1 ? verdict::failed : verdict::skipped,
                     local.reason, local.remedy}};
    }
    return;
  }
  auto together = check_path{local.kind};
  for (const auto& port : local.ports) {
    if ((!options.devices.empty() && !names(options.devices, port.name)) ||
        names(options.denied_devices, port.name)) {
      continue;
    }
    auto& alone = paths.emplace_back(check_path{local.kind, {port.name}, port.speed_gbps});
    if (!port.usable) { // The second port of a card often has no cable.
      alone.steps = {
          {"link", local.usable ? verdict::skipped : verdict::failed, port.reason, port.remedy}};
    } else if (together.ports.size() < 4) {
      together.ports.push_back(port.name);
      together.speed_gbps += port.speed_gbps;
    }
  }
  if (local.kind == transport::verbs && together.ports.size() > 1) {
    paths.push_back(std::move(together));
  }
}

void print_heading(const check_path& path) {
  print_line(fmt::format("\n{}{}{}", to_string(path.kind), path.ports.empty() ? "" : " on ",
                         fmt::join(path.ports, " and ")));
}

void print_step(const check_step& step) {
  print_line(fmt::format("  {:<17}{:<9}{}", step.name,
                         verdict_names.at(static_cast<std::size_t>(step.result)), step.detail));
  if (!step.remedy.empty()) {
    print_line(fmt::format("{:28}remedy: {}", "", step.remedy));
  }
}

} // namespace

void run(const check_command& request) {
  auto options = request.node;
  options.threads = threading::host_turned;
  options.metrics_address.clear(); // Each step has a runtime of its own.
  options.log = nullptr; // The cuts would fill it, and the table has what else it would say.
  options.session_timeout = std::min<duration>(options.session_timeout, 4 * options.link_timeout);

  auto by_any = options;
  by_any.transports = {transport::tcp, transport::shm, transport::verbs, transport::ud};
  const auto peer = bench_client{by_any, request.address, {.size = 8}}.session().server().info();
  auto report = check_report{survey_host(options), peer.peer_name};
  for (const auto kind : options.transports) {
    add_paths(report.paths,
              *std::ranges::find(report.host.transports, kind, &transport_report::kind), options,
              peer.peer_is_local);
  }
  if (!request.json) {
    print_line(
        fmt::format("Checking the way to {} at {}", printable(peer.peer_name), request.address));
  }

  std::size_t failures = 0;
  for (auto& path : report.paths) {
    const auto record = [&](check_step step) {
      failures += step.result == verdict::failed ? 1 : 0;
      if (!request.json) {
        print_step(step);
      }
      path.steps.push_back(std::move(step));
    };
    if (!request.json) {
      print_heading(path);
    }
    if (auto reasons = std::exchange(path.steps, {}); !reasons.empty()) {
      record(std::move(reasons.front()));
      continue;
    }
    options.transports = {path.kind};
    options.devices = path.ports;
    run_check_steps(options, request.address, path, record);
  }
  if (request.json) {
    print_line(as_json(report));
  }
  if (failures != 0) {
    throw failure{fmt::format("{} of the checks failed", failures)};
  }
  if (report.paths.empty()) {
    throw failure{"the devices that are allowed leave nothing to check"};
  }
}

} // namespace weft::cli
