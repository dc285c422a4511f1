#include "problems.hpp"

#include <algorithm>
#include <chrono>
#include <span>

#include <fmt/core.h>

#include "console.hpp"

namespace weft::cli {

std::string printable(std::string_view words) {
  return escape(std::as_bytes(std::span{words}));
}

std::string format_age(duration age) {
  using namespace std::chrono_literals;
  return age < 2min ? fmt::format("{} s ago", age / 1s)
         : age < 2h ? fmt::format("{} min ago", age / 1min)
                    : fmt::format("{} h ago", age / 1h);
}

std::vector<std::string> find_problems(const node_status& status) {
  auto problems = std::vector<std::string>{};
  for (const auto* report : {&status.refused_dials, &status.refused_peers}) {
    // As weft_authentication_failing.
    const bool has_link =
        std::ranges::count(status.peers, endpoint_status::connected, &endpoint_info::status) != 0;
    if (report->failures != 0 && (report->last_error_age < std::chrono::minutes{15} || !has_link)) {
      problems.push_back(fmt::format("{}, {} ({} in all)", format_age(report->last_error_age),
                                     report->last_error.message(), report->failures));
    }
  }
  for (const auto& peer : status.peers) {
    const auto name =
        printable(peer.peer_name.empty() ? to_string(peer.peer_address) : peer.peer_name);
    if (peer.stalled) {
      problems.push_back(fmt::format("this node has stopped taking what {} sends", name));
    }
    if (peer.peer_stalled) {
      problems.push_back(fmt::format("{} has stopped taking what this node sends", name));
    }
    if (keeps_failing(peer.calls_failed_in_a_row)) {
      problems.push_back(
          fmt::format("the last {} calls to {} have failed", peer.calls_failed_in_a_row, name));
    }
  }
  for (const auto& method : status.methods) {
    for (const auto& [totals, verb] :
         {std::pair{method.made, "made"}, std::pair{method.served, "was given"}}) {
      if (keeps_failing(totals.failed_in_a_row)) {
        problems.push_back(fmt::format("the last {} calls of {} that this node {} have failed",
                                       totals.failed_in_a_row, printable(method.name), verb));
      }
    }
  }
  return problems;
}

} // namespace weft::cli
