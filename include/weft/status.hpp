#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <weft/endpoint.hpp>
#include <weft/error.hpp>
#include <weft/options.hpp>

namespace weft {

enum class actor_status : std::uint8_t {
  waiting = 0, ///< Not started yet, or backing off before a restart.
  starting = 1,
  running = 2,
  stopping = 3,
  stopped = 4,
};

[[nodiscard]] std::string_view to_string(actor_status status) noexcept;

/// One actor of the supervisor tree.
struct actor_report {
  std::string path{}; ///< Such as `runtime/shard-0/endpoints/endpoint-3`.
  actor_status status = actor_status::waiting;
  std::uint64_t restarts = 0;
  error last_error{};
};

/// How the calls of one method have ended, at one of its two ends.
struct call_totals {
  std::uint64_t answered = 0;        ///< With a reply, or with the handler's own failure.
  std::uint64_t failed = 0;          ///< Without either. Cancelled calls are in neither count.
  std::uint64_t failed_in_a_row = 0; ///< Since the last one that was answered.
};

struct method_report {
  std::string name{}; ///< As the label `method` of the metrics.
  call_totals made{};
  call_totals served{};
};

/// The handshakes that have failed for a key or a certificate, in one direction.
struct authentication_report {
  std::uint64_t failures = 0;
  error last_error{}; ///< It names the other side.
  duration last_error_age{};
};

/// What another node says of itself. Its names and paths are its own words: escape them before
/// printing.
struct node_status {
  std::string name{};
  std::string domain{};               ///< The one that listens at the address.
  std::vector<actor_report> actors{}; ///< As runtime::actors.
  std::vector<endpoint_info> peers{}; ///< As domain::peers.
  // A node of release 0.1 leaves the rest empty.
  std::vector<method_report> methods{};
  std::vector<std::string> key_fingerprints{}; ///< The first is of the key that it dials with.
  authentication_report refused_dials{};       ///< Its own.
  authentication_report refused_peers{};
};

/// Asks the node that listens at `host:port`, with the credentials in `options`. It needs no
/// runtime and makes no session. It blocks, for at most `options.handshake_timeout` after the name
/// is resolved.
[[nodiscard]] result<node_status> query_status(std::string_view where,
                                               const runtime_options& options = {});

} // namespace weft
