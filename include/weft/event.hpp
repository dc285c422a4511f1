#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include <weft/endpoint.hpp>

namespace weft {

/// The values are fixed and the list is open.
enum class event_kind : std::uint8_t {
  connected = 0,       ///< A new session has its first link.
  degraded = 1,        ///< The link is gone. Nothing is lost; weft is getting another.
  resumed = 2,         ///< The session has a new link.
  reset = 3,           ///< A dialled endpoint's session ended, and it is dialling for a new one.
  closed = 4,          ///< The last event. An orderly end has the cause `closed`, `peer_closed` or
                       ///< `peer_shutdown`.
  send_failed = 5,     ///< The peer turned down a message that had no completion.
  delivery_failed = 6, ///< The peer's message or call had no handler or buffer, or its handler
                       ///< threw or dropped it.
  draining = 7, ///< The peer's runtime has begun to leave. Only connect_options::on_event gets it.
};

[[nodiscard]] std::string_view to_string(event_kind kind) noexcept;

struct endpoint_event {
  event_kind kind = event_kind::connected;
  weft::endpoint endpoint{};
  /// Why. For `resumed`, why the link before it went; empty for `connected`.
  error cause{};
  /// For `resumed`: how long this side knew itself to be without a link.
  duration pause{};
  /// For `reset` and `closed`: a bound on the operations that were accepted and may not have
  /// been delivered. It is 0 after an orderly end.
  std::uint64_t unconfirmed = 0;
  /// For `send_failed` and `delivery_failed`.
  message_id id{};
};

/// Runs on the endpoint's shard. What it throws is counted and dropped.
using event_handler = std::function<void(const endpoint_event&)>;

/// Runs on the new endpoint's shard before any delivery. False, or a throw, refuses the peer; any
/// endpoint that it lets in ends with a `closed` event.
using accept_handler = std::function<bool(const endpoint&)>;

} // namespace weft
