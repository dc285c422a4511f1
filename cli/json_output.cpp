#include <cmath>

#include <nlohmann/json.hpp>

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

std::string one_line(const json& object) {
  // A device's name need not be UTF-8.
  return object.dump(-1, ' ', false, json::error_handler_t::replace);
}

} // namespace

std::string as_json(const bench_report& report) {
  auto object = json{{"test", name_of(report.test)},
                     {"transport", to_string(report.link)},
                     {"size", report.size},
                     {"count", report.count},
                     {"verified", report.verified},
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

std::string as_json(const host_report& report) {
  auto transports = json::array();
  for (const auto& each : report.transports) {
    auto ports = json::array();
    for (const auto& port : each.ports) {
      ports.push_back({{"name", port.name},
                       {"state", port.state},
                       {"link_layer", port.link_layer},
                       {"mtu_bytes", port.mtu_bytes},
                       {"gids", port.gids}});
    }
    transports.push_back({{"name", to_string(each.kind)},
                          {"usable", each.usable},
                          {"reason", each.reason},
                          {"remedy", each.remedy},
                          {"devices", each.devices},
                          {"ports", ports}});
  }
  return one_line({{"version", WEFT_VERSION},
                   {"transports", transports},
                   {"registration_cache",
                    {{"usable", !report.cache_obstacle},
                     {"reason", report.cache_obstacle ? report.cache_obstacle.message() : ""}}},
                   {"limits",
                    {{"memlock_bytes", number_or_null(report.memlock_bytes)},
                     {"descriptors", number_or_null(report.descriptors)}}}});
}

} // namespace weft::cli
