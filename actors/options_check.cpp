#include "actors/options_check.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "transport/protocol/frame.hpp"
#include "transport/protocol/handshake.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

std::string default_name() {
  auto host = std::array<char, HOST_NAME_MAX + 1>{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}-{}", host.data(), ::getpid());
}

bool known_and_distinct(const std::vector<transport>& kinds) {
  return !kinds.empty() && std::ranges::all_of(kinds, [&](transport kind) {
    return parse_transport(to_string(kind)) && std::ranges::count(kinds, kind) == 1;
  });
}

struct rule {
  std::string_view field;
  bool holds;
  std::string_view allowed;
};

result<> enforce(std::span<const rule> rules) {
  for (const auto& [field, holds, allowed] : rules) {
    if (!holds) {
      return fail(errc::invalid_argument, fmt::format("the option {} must be {}", field, allowed));
    }
  }
  return {};
}

} // namespace

result<> check(const domain_options& options) {
  return enforce(std::to_array<rule>({
      {"name of a domain", !options.name.empty() && options.name.size() <= max_name_bytes,
       "1 to 255 bytes long"},
      {"keys", options.keys <= key_mode::scalable, "basic or scalable"},
      {"reserved_keys", options.reserved_keys != 0, "above 0, since each NIC takes one"},
      {"nic_limit", options.nic_limit != 0, "above 0"},
  }));
}

result<runtime_options> checked(runtime_options options) {
  const auto& o = options;
  const auto rules = std::to_array<rule>({
      {"name", o.name.size() <= max_name_bytes, "at most 255 bytes long"},
      {"transports", known_and_distinct(o.transports),
       "one or more of shm, verbs, ud and tcp, once each"},
      {"shards", o.shards >= 1 && o.shards <= 256, "from 1 to 256"},
      {"threads", o.threads <= threading::host_turned, "own_threads or host_turned"},
      {"spin", o.spin >= 0s && o.spin <= 1h, "from 0 to 1 hour"},
      {"window_bytes",
       std::has_single_bit(o.window_bytes) && o.window_bytes >= min_window_bytes &&
           o.window_bytes <= max_window_bytes,
       "a power of two from 128 KiB to 64 MiB"},
      {"receive_budget_bytes", o.receive_budget_bytes != 0, "above 0"},
      {"total_receive_budget_bytes", o.total_receive_budget_bytes != 0, "above 0"},
      {"headroom_bytes", o.headroom_bytes <= 4096, "at most 4096"},
      {"link_timeout", o.link_timeout >= 1ms, "at least 1 ms"},
      {"session_timeout", o.session_timeout >= 1ms, "at least 1 ms"},
      {"handshake_timeout", o.handshake_timeout >= 1ms, "at least 1 ms"},
      {"close_timeout", o.close_timeout >= 0s, "0 or more"},
      {"restart_period", o.restart_period > 0s, "above 0"},
  });
  if (const auto valid = enforce(rules); !valid) {
    return failure{valid.error()};
  }
  if (options.domain.name.empty()) {
    options.domain.name = "default";
  }
  if (options.name.empty()) {
    options.name = default_name();
  }
  return options;
}

} // namespace weft::detail
