#pragma once

#include <string>

#include <weft/endpoint.hpp>

#include "metrics/counters.hpp"

namespace weft::detail {

/// An endpoint at one moment, as the metrics see it.
struct endpoint_reading {
  endpoint_status status = endpoint_status::closed;
  transport link = transport::none; ///< None unless it is connected.
  bool fallback = false;
  bool stalled = false;
  std::uint64_t credit_bytes = 0;
  peer_figures::values figures{};
};

/// Keeps one endpoint's share in its shard's gauges and in its peer's series. Shard thread only.
class endpoint_meter {
public:
  endpoint_meter(shard_counters& counters, std::size_t max_peers) noexcept
      : counters_{&counters}, max_peers_{max_peers} {}

  /// A reading that is `closed` withdraws the share.
  void publish(const endpoint_reading& now);
  /// The peer's name, or until that is known its address. It counts from the next reading.
  void rename(std::string peer) { next_peer_ = std::move(peer); }

private:
  void publish_for_peer(const endpoint_reading& now);
  void leave_peer();

  shard_counters* counters_;
  std::size_t max_peers_;
  std::string peer_;
  std::string next_peer_;
  endpoint_reading last_;
  peer_table::cell* cell_ = nullptr;
};

} // namespace weft::detail
