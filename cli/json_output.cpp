#include <cmath>

#include <nlohmann/json.hpp>

#include "problems.hpp"
#include "reports.hpp"

namespace weft::cli {
namespace {

using json = nlohmann::ordered_json;

double nanoseconds(seconds time) {
  return std::round(time.count() * 1e10) / 10;
}

json number_or_null(std::optional<std::uint64_t> limit) {
  return limit ? json(*limit) : json(nullptr);
}

json error_or_null(const error& last) {
  return last ? json{{"code", to_string(last.code())}, {"message", last.message()}} : json(nullptr);
}

json as_object(const call_totals& totals) {
  return {{"answered", totals.answered},
          {"failed", totals.failed},
          {"failed_in_a_row", totals.failed_in_a_row}};
}

json as_object(const host_report& report) {
  auto transports = json::array();
  for (const auto& each : report.transports) {
    auto ports = json::array();
    for (const auto& port : each.ports) {
      ports.push_back({{"name", port.name},
                       {"state", port.state},
                       {"link_layer", port.link_layer},
                       {"mtu_bytes", port.mtu_bytes},
                       {"gids", port.gids},
                       {"speed_gbps", port.speed_gbps},
                       {"numa_node", number_or_null(port.numa_node)},
                       {"usable", port.usable},
                       {"reason", port.reason},
                       {"remedy", port.remedy},
                       {"notes", port.notes}});
    }
    transports.push_back({{"name", to_string(each.kind)},
                          {"usable", each.usable},
                          {"reason", each.reason},
                          {"remedy", each.remedy},
                          {"ports", ports}});
  }
  return {{"version", WEFT_VERSION},
          {"transports", transports},
          {"registration_cache",
           {{"usable", !report.cache_obstacle},
            {"reason", report.cache_obstacle ? report.cache_obstacle.message() : ""}}},
          {"limits",
           {{"memlock_bytes", number_or_null(report.memlock_bytes)},
            {"descriptors", number_or_null(report.descriptors)}}}};
}

std::string one_line(const json& object) {
  // A device's or a peer's name need not be UTF-8, and may have a terminal's control codes.
  return object.dump(-1, ' ', true, json::error_handler_t::replace);
}

} // namespace

std::string as_json(const bench_report& report) {
  auto object = json{{"test", name_of(report.plan.test)},
                     {"transport", to_string(report.link)},
                     {"size", report.plan.size},
                     {"count", report.count},
                     {"threading", threading_names.at(static_cast<std::size_t>(report.threads))},
                     {"blocking", report.plan.blocking},
                     {"verified", report.plan.verify},
                     {"ranges", report.plan.ranges},
                     {"lent", report.plan.lend},
                     {"touched", report.plan.touch},
                     {"from_region", report.plan.from_region},
                     {"encrypted", report.encrypted},
                     {"elapsed_s", report.elapsed.count()},
                     {"messages_per_s", report.messages_per_s()},
                     {"bytes_per_s", report.bytes_per_s()}};
  if (report.latency) {
    object["latency_ns"] = {{"mean", nanoseconds(report.latency->mean)},
                            {"p50", nanoseconds(report.latency->p50)},
                            {"p99", nanoseconds(report.latency->p99)},
                            {"p999", nanoseconds(report.latency->p999)}};
  }
  return one_line(object);
}

std::string as_json(const node_status& status) {
  auto actors = json::array();
  for (const auto& actor : status.actors) {
    actors.push_back({{"path", actor.path},
                      {"state", to_string(actor.status)},
                      {"restarts", actor.restarts},
                      {"last_error", error_or_null(actor.last_error)}});
  }
  auto peers = json::array();
  for (const auto& peer : status.peers) {
    peers.push_back({{"name", peer.peer_name},
                     {"address", to_string(peer.peer_address)},
                     {"channel", peer.channel},
                     {"state", to_string(peer.status)},
                     {"transport", to_string(peer.link)},
                     {"authenticated", peer.authenticated},
                     {"encrypted", peer.encrypted},
                     {"fallback", peer.fallback},
                     {"stalled", peer.stalled},
                     {"send_backlog_bytes", peer.send_backlog_bytes},
                     {"receive_backlog_bytes", peer.receive_backlog_bytes},
                     {"reconnects", peer.reconnects},
                     {"shard", peer.shard},
                     {"last_error", error_or_null(peer.last_error)},
                     {"last_error_age_s",
                      peer.last_error_age ? json(seconds{*peer.last_error_age}.count()) : json()},
                     {"dialled", peer.dialled ? json(*peer.dialled) : json()},
                     {"peer_stalled", peer.peer_stalled},
                     {"calls_failed_in_a_row", peer.calls_failed_in_a_row}});
  }
  auto methods = json::array();
  for (const auto& method : status.methods) {
    methods.push_back({{"name", method.name},
                       {"made", as_object(method.made)},
                       {"served", as_object(method.served)}});
  }
  return one_line({{"name", status.name},
                   {"domain", status.domain},
                   {"actors", actors},
                   {"peers", peers},
                   {"methods", methods},
                   {"key_fingerprints", status.key_fingerprints},
                   {"problems", find_problems(status)}});
}

std::string as_json(const host_report& report) {
  return one_line(as_object(report));
}

std::string as_json(const check_report& report) {
  auto paths = json::array();
  for (const auto& path : report.paths) {
    auto steps = json::array();
    for (const auto& step : path.steps) {
      steps.push_back({{"name", step.name},
                       {"result", verdict_names.at(static_cast<std::size_t>(step.result))},
                       {"detail", step.detail},
                       {"remedy", step.remedy},
                       {"figure", step.figure ? json(*step.figure) : json(nullptr)}});
    }
    paths.push_back({{"transport", to_string(path.kind)},
                     {"ports", path.ports},
                     {"speed_gbps", path.speed_gbps},
                     {"steps", steps}});
  }
  return one_line({{"host", as_object(report.host)}, {"peer", report.peer_name}, {"paths", paths}});
}

} // namespace weft::cli
