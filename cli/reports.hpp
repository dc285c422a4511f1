#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <weft/status.hpp>
#include <weft/transport.hpp>

#include "bench_protocol.hpp"
#include "units.hpp"

// What the commands with --json have found out. Scripts read it, so fields are only ever added.

namespace weft::cli {

/// Halves of round trips, or for calls whole ones.
struct latency_report {
  seconds mean{};
  seconds p50{};
  seconds p99{};
  seconds p999{};
};

struct bench_report {
  bench::plan plan{};
  transport link = transport::none;
  threading threads = threading::host_turned; ///< The client's.
  std::uint64_t count = 0;                    ///< Of operations, or for a ping-pong of round trips.
  bool encrypted = false;
  seconds elapsed{};
  std::optional<latency_report> latency{};

  [[nodiscard]] double messages_per_s() const noexcept {
    return static_cast<double>(count) / elapsed.count();
  }
  [[nodiscard]] double bytes_per_s() const noexcept {
    return messages_per_s() * static_cast<double>(plan.operation_bytes());
  }
};

/// An empty limit means that there is none.
struct host_report {
  std::vector<transport_report> transports{};
  std::optional<std::uint64_t> memlock_bytes{};
  std::optional<std::uint64_t> descriptors{};
  error cache_obstacle{}; ///< Why there can be no registration cache, if so.
};

[[nodiscard]] host_report survey_host(const runtime_options& options);

struct check_step {
  enum class verdict : std::uint8_t { passed, slow, failed, skipped };

  std::string name{};
  verdict result = verdict::passed;
  std::string detail{};
  std::string remedy{};
  /// Seconds for a latency or a pause, and bytes a second for a rate.
  std::optional<double> figure{};
};

inline constexpr auto verdict_names =
    std::array<std::string_view, 4>{"ok", "slow", "failed", "skipped"};

/// One transport, and for RDMA one port or all of them together.
struct check_path {
  transport kind = transport::none;
  std::vector<std::string> ports{};
  double speed_gbps = 0; ///< Of those ports together.
  std::vector<check_step> steps{};
};

struct check_report {
  host_report host{};
  std::string peer_name{};
  std::vector<check_path> paths{};
};

[[nodiscard]] std::string as_json(const check_report& report);
[[nodiscard]] std::string as_json(const bench_report& report);
[[nodiscard]] std::string as_json(const host_report& report);
[[nodiscard]] std::string as_json(const node_status& status);

} // namespace weft::cli
