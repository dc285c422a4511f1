#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include <weft/status.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"
#include "problems.hpp"
#include "reports.hpp"

namespace weft::cli {
namespace {

bool is_healthy(const endpoint_info& peer) {
  return peer.status == endpoint_status::connected && !peer.stalled && !peer.fallback &&
         !peer.peer_stalled && !keeps_failing(peer.calls_failed_in_a_row);
}

std::string state_of(const endpoint_info& peer) {
  return fmt::format("{}{}{}{}{}", to_string(peer.status), peer.stalled ? ",stalled" : "",
                     peer.peer_stalled ? ",peer-stalled" : "",
                     keeps_failing(peer.calls_failed_in_a_row) ? ",calls-failing" : "",
                     peer.fallback ? ",fallback" : "");
}

std::string last_error_of(const endpoint_info& peer) {
  const auto age = peer.last_error_age ? format_age(*peer.last_error_age) + ": " : "";
  return peer.last_error ? age + peer.last_error.message() : "-";
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  auto widths = std::vector<std::size_t>(rows.front().size());
  for (const auto& row : rows) {
    std::ranges::transform(
        row, widths, widths.begin(),
        [](const std::string& cell, std::size_t width) { return std::max(width, cell.size()); });
  }
  for (const auto& row : rows) {
    auto line = std::string{};
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("  {:<{}}", row[column], widths[column]);
    }
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_peers(const std::vector<endpoint_info>& peers) {
  print_line(fmt::format("\nPeers: {}, of which {} need attention", peers.size(),
                         std::ranges::count(peers, false, is_healthy)));
  auto rows =
      std::vector<std::vector<std::string>>{{"NAME", "ADDRESS", "STATE", "TRANSPORT", "UNSENT",
                                             "UNREAD", "RECONNECTS", "DIALLED BY", "LAST ERROR"}};
  for (const auto& peer : peers) {
    rows.push_back({peer.peer_name.empty() ? "-" : printable(peer.peer_name),
                    printable(to_string(peer.peer_address)), state_of(peer),
                    fmt::format("{}{}", to_string(peer.link), peer.encrypted ? "+tls" : ""),
                    format_bytes(peer.send_backlog_bytes), format_bytes(peer.receive_backlog_bytes),
                    std::to_string(peer.reconnects),
                    !peer.dialled   ? "-"
                    : *peer.dialled ? "node"
                                    : "peer",
                    last_error_of(peer)});
  }
  if (!peers.empty()) {
    print_table(rows);
  }
}

void print_methods(const std::vector<method_report>& methods) {
  auto rows =
      std::vector<std::vector<std::string>>{{"METHOD", "CALLS", "ANSWERED", "FAILED", "IN A ROW"}};
  for (const auto& method : methods) {
    for (const auto& [totals, end] :
         {std::pair{method.made, "made"}, std::pair{method.served, "served"}}) {
      if (totals.answered + totals.failed != 0) {
        rows.push_back({printable(method.name), end, std::to_string(totals.answered),
                        std::to_string(totals.failed), std::to_string(totals.failed_in_a_row)});
      }
    }
  }
  if (rows.size() > 1) {
    print_line("\nMethods");
    print_table(rows);
  }
}

void print_heading(const node_status& status) {
  print_line(fmt::format("Node {}, domain {}", printable(status.name), printable(status.domain)));
  if (!status.key_fingerprints.empty()) {
    print_line("Key fingerprints: " +
               printable(fmt::format("{}", fmt::join(status.key_fingerprints, ", "))));
  }
  for (const auto& problem : find_problems(status)) {
    print_line("Problem: " + problem);
  }
}

/// Endpoint actors that have never failed are counted, since the peers' table covers them.
void print_actors(const std::vector<actor_report>& actors) {
  print_line("\nSupervisor tree");
  auto rows = std::vector<std::vector<std::string>>{{"ACTOR", "STATE", "RESTARTS", "LAST ERROR"}};
  std::size_t quiet = 0;
  for (const auto& actor : actors) {
    if (actor.path.find("/endpoints/") != std::string::npos && !actor.last_error &&
        actor.status == actor_status::running) {
      ++quiet;
      continue;
    }
    const auto depth = static_cast<std::size_t>(std::ranges::count(actor.path, '/'));
    rows.push_back(
        {std::string(2 * depth, ' ') + printable(actor.path.substr(actor.path.rfind('/') + 1)),
         std::string{to_string(actor.status)}, std::to_string(actor.restarts),
         actor.last_error ? actor.last_error.message() : "-"});
  }
  print_table(rows);
  if (quiet != 0) {
    print_line(fmt::format("  Endpoint actors that run and have never failed: {}", quiet));
  }
}

} // namespace

void run(const status_command& request) {
  auto options = request.node;
  options.handshake_timeout = std::min(options.handshake_timeout, options.session_timeout);
  auto status = value_or_throw(query_status(request.address, options));
  std::ranges::stable_sort(status.peers, {}, [](const endpoint_info& peer) {
    return std::tuple{is_healthy(peer), ~(peer.send_backlog_bytes + peer.receive_backlog_bytes)};
  });
  if (request.json) {
    return print_line(as_json(status));
  }
  print_heading(status);
  print_actors(status.actors);
  print_peers(status.peers);
  print_methods(status.methods);
}

} // namespace weft::cli
