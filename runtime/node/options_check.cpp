#include "runtime/node/options_check.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "base/transports.hpp"
#include "transport/protocol/frame.hpp"
#include "transport/protocol/handshake.hpp"
#include "transport/tls/credentials.hpp"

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

bool is_window(std::size_t bytes) noexcept {
  return std::has_single_bit(bytes) && bytes >= min_window_bytes && bytes <= max_window_bytes;
}

struct rule {
  std::string_view field;
  bool holds;
  std::string_view allowed;
};

auto rules_for(const domain_options& o) {
  return std::to_array<rule>({
      {"domain.name", o.name.size() <= max_name_bytes, "1 to 255 bytes long"},
      {"domain.keys", o.keys <= key_mode::scalable, "basic or scalable"},
      {"domain.reserved_keys", o.reserved_keys != 0, "above 0, since each NIC takes one"},
      {"domain.nic_limit", o.nic_limit != 0, "above 0"},
  });
}

auto rules_for(const runtime_options& o) {
  return std::to_array<rule>({
      {"name", o.name.size() <= max_name_bytes, "at most 255 bytes long"},
      {"transports", known_and_distinct(o.transports),
       "one or more of shm, verbs, ud and tcp, once each"},
      {"shards", o.shards >= 1 && o.shards <= 256, "from 1 to 256"},
      {"threads", o.threads <= threading::host_first, "own_threads, host_turned or host_first"},
      {"spin", o.spin >= 0s && o.spin <= 1h, "from 0 to 1 hour"},
      {"window_bytes", is_window(o.window_bytes), "a power of two from 128 KiB to 64 MiB"},
      {"max_window_bytes", is_window(o.max_window_bytes), "a power of two from 128 KiB to 64 MiB"},
      {"congestion_control",
       o.congestion_control.size() < 16 && o.congestion_control.find('\0') == std::string::npos,
       "the name of an algorithm, such as bbr or cubic"},
      {"receive_budget_bytes", o.receive_budget_bytes != 0, "above 0"},
      {"total_receive_budget_bytes", o.total_receive_budget_bytes != 0, "above 0"},
      {"headroom_bytes", o.headroom_bytes <= 4096, "at most 4096"},
      {"link_timeout", o.link_timeout >= 1ms, "at least 1 ms"},
      {"session_timeout", o.session_timeout >= 1ms, "at least 1 ms"},
      {"handshake_timeout", o.handshake_timeout >= 1ms, "at least 1 ms"},
      {"close_timeout", o.close_timeout >= 0s, "0 or more"},
      {"restart_period", o.restart_period > 0s, "above 0"},
      {"encrypt", o.encrypt <= encryption::none, "tcp, all or none"},
      {"max_endpoints", o.max_endpoints != 0, "above 0"},
      {"max_handshakes", o.max_handshakes != 0, "above 0"},
      {"max_peer_series", o.max_peer_series <= 65536, "at most 65536"},
      {"max_method_series", o.max_method_series <= 1024, "at most 1024"},
      {"rdma.traffic_class", o.rdma.traffic_class.value_or(0) <= 255, "from 0 to 255"},
      {"rdma.service_level", o.rdma.service_level <= 15, "from 0 to 15"},
      {"rdma.partition_key",
       o.rdma.partition_key.value_or(1) <= 0xffff &&
           (o.rdma.partition_key.value_or(1) & 0x7fffU) != 0,
       "from 0x0001 to 0xffff, but not 0x8000"},
      {"rdma.gid_index", o.rdma.gid_index.value_or(0) <= 255, "from 0 to 255"},
      {"rdma.retry_timeout", o.rdma.retry_timeout >= 8us && o.rdma.retry_timeout <= 1h,
       "from 8 microseconds to 1 hour"},
      {"rdma.retry_count", o.rdma.retry_count <= 7, "from 0 to 7"},
      {"blocking_threshold", o.blocking_threshold >= 0s, "0 or more"},
      {"log_rate", o.log_rate != 0, "above 0"},
  });
}

result<> enforce(std::span<const rule> rules) {
  for (const auto& [field, holds, allowed] : rules) {
    if (!holds) {
      return fail(errc::invalid_argument, fmt::format("the option {} must be {}", field, allowed));
    }
  }
  return {};
}

failure too_many_credentials() {
  return fail(errc::invalid_argument, "give only one of key_file, certificate and auth_key");
}

} // namespace

std::string_view broken_rule(const runtime_options& options, std::string_view field) {
  const auto find = [field](std::span<const rule> rules) {
    const auto found = std::ranges::find(rules, field, &rule::field);
    return found == rules.end() || found->holds ? std::string_view{} : found->allowed;
  };
  return field.starts_with("domain.") ? find(rules_for(options.domain)) : find(rules_for(options));
}

result<> check(const domain_options& options) {
  if (options.name.empty()) {
    return fail(errc::invalid_argument, "the name of a domain must be 1 to 255 bytes long");
  }
  return count_credentials(options) > 1 ? too_many_credentials() : enforce(rules_for(options));
}

result<runtime_options> checked(runtime_options options) {
  auto& own = options.domain;
  if (count_credentials(own) + (options.key_file.empty() ? 0 : 1) > 1) {
    return too_many_credentials();
  }
  if (!options.key_file.empty()) {
    own.key_file = std::exchange(options.key_file, {});
  }
  own.name = own.name.empty() ? "default" : own.name;
  options.name = options.name.empty() ? default_name() : options.name;
  return enforce(rules_for(options)).map([&] { return std::move(options); });
}

} // namespace weft::detail
