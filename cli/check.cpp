// `weft check`: which paths to try, and the table of what came of it.
#include <algorithm>
#include <chrono>
#include <span>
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

bool has_infiniband(const host_report& host) {
  return std::ranges::any_of(host.transports, [](const transport_report& each) {
    return std::ranges::count(each.ports, "InfiniBand", &port_report::link_layer) != 0;
  });
}

check_step not_tried(bool was_asked_for, std::string reason, std::string remedy = {}) {
  return {"link", was_asked_for ? verdict::failed : verdict::skipped, std::move(reason),
          std::move(remedy)};
}

/// For verbs, a path for each port. One that will not be tried has its reason as its only step.
std::vector<check_path> paths_of(const transport_report& local, const runtime_options& options,
                                 bool peer_is_local) {
  const auto kind = local.kind;
  if (kind == transport::shm && !peer_is_local) {
    return {{.kind = kind, .steps = {not_tried(false, "the server is on another host")}}};
  }
  auto paths = std::vector<check_path>{};
  for (const auto& wanted : options.devices) {
    const auto is_meant = [&](const port_report& port) { return names({wanted}, port.name); };
    if ((kind == transport::verbs || kind == transport::ud) &&
        std::ranges::none_of(local.ports, is_meant)) {
      paths.push_back(
          {kind,
           {wanted},
           0,
           {not_tried(true, "this host has no such RDMA port", "`weft info` lists them")}});
    }
  }
  if (kind == transport::verbs) {
    for (const auto& port : local.ports) {
      const bool is_named = names(options.devices, port.name);
      if ((is_named || options.devices.empty()) && !names(options.denied_devices, port.name)) {
        auto& alone = paths.emplace_back(check_path{kind, {port.name}, port.speed_gbps});
        if (!port.usable) { // The second port of a card often has no cable.
          alone.steps = {not_tried(is_named || !local.usable, port.reason, port.remedy)};
        }
      }
    }
  }
  if (paths.empty() && !local.usable) { // Nobody who has no card is told that it has failed.
    paths.push_back({.kind = kind, .steps = {not_tried(false, local.reason, local.remedy)}});
  } else if (paths.empty() && kind != transport::verbs) {
    paths.push_back({kind});
  }
  return paths;
}

/// The ports that each had a link, as the rails of one.
check_path as_rails(std::span<const check_path> tried) {
  constexpr std::size_t max_rails = 4;
  auto together = check_path{transport::verbs};
  for (const auto& each : tried) {
    if (each.kind == transport::verbs && each.steps.front().result == verdict::passed &&
        together.ports.size() < max_rails) {
      together.ports.push_back(each.ports.front());
      together.speed_gbps += each.speed_gbps;
    }
  }
  return together;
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

/// Fills in the path's steps, and prints each as it ends unless the output is JSON.
check_path try_path(check_path path, runtime_options options, const check_command& request) {
  const auto record = [&](check_step step) {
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
  } else {
    options.transports = {path.kind};
    options.devices = path.ports.empty() ? options.devices : path.ports;
    run_check_steps(options, request.address, path, record);
  }
  return path;
}

void throw_unless_passed(const check_report& report) {
  auto failures = std::ptrdiff_t{0};
  auto passes = std::ptrdiff_t{0};
  for (const auto& path : report.paths) {
    failures += std::ranges::count(path.steps, verdict::failed, &check_step::result);
    passes += std::ranges::count(path.steps, verdict::passed, &check_step::result);
  }
  if (failures != 0) {
    throw failure{fmt::format("{} of the checks failed", failures)};
  }
  if (passes == 0) {
    throw failure{"the transports and devices that are allowed leave nothing to check"};
  }
}

} // namespace

void run(const check_command& request) {
  auto options = request.node;
  options.threads = threading::host_turned;
  options.metrics_address.clear(); // Each step has a runtime of its own.
  options.log = nullptr; // The cuts would fill it, and the table has what else it would say.
  const auto host = survey_host(options);
  // On InfiniBand a first dial may have to try each of the server's ports in turn.
  if (!has_infiniband(host)) {
    options.session_timeout = std::min<duration>(options.session_timeout, 4 * options.link_timeout);
  }

  auto by_any = options;
  by_any.transports = {transport::tcp, transport::shm, transport::verbs, transport::ud};
  const auto peer = bench_client{by_any, request.address, {.size = 8}}.session().server().info();
  auto report = check_report{host, peer.peer_name};
  if (!request.json) {
    print_line(
        fmt::format("Checking the way to {} at {}", printable(peer.peer_name), request.address));
  }
  for (const auto kind : options.transports) {
    const auto& local = *std::ranges::find(host.transports, kind, &transport_report::kind);
    for (auto& path : paths_of(local, options, peer.peer_is_local)) {
      report.paths.push_back(try_path(std::move(path), options, request));
    }
    if (auto rails = kind == transport::verbs ? as_rails(report.paths) : check_path{};
        rails.ports.size() > 1) {
      report.paths.push_back(try_path(std::move(rails), options, request));
    }
  }
  if (request.json) {
    print_line(as_json(report));
  }
  throw_unless_passed(report);
}

} // namespace weft::cli
