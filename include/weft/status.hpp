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

/// What another node says of itself. Its names and paths are its own words: escape them before
/// printing.
struct node_status {
  std::string name{};
  std::string domain{};               ///< The one that listens at the address.
  std::vector<actor_report> actors{}; ///< As runtime::actors.
  std::vector<endpoint_info> peers{}; ///< As domain::peers.
};

/// Asks the node that listens at `host:port`, with the credentials in `options`. It needs no
/// runtime and makes no session. It blocks, for at most `options.handshake_timeout` after the name
/// is resolved.
[[nodiscard]] result<node_status> query_status(std::string_view where,
                                               const runtime_options& options = {});

} // namespace weft
