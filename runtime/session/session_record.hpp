#pragma once

#include "base/time.hpp"
#include "transport/protocol/peer_clock.hpp"
#include "transport/protocol/session_identity.hpp"

namespace weft::detail {

/// What an endpoint knows of its session beside the frames. It starts afresh with each session.
struct session_record : session_identity {
  bool linked = false;
  error distrust{};           ///< Why it must not go on: see session_state::distrust.
  bool peer_is_local = false; ///< Its presence was found on this host.
  peer_clock clock{};
  time_point outage_began_at{}; ///< Its time-out counts from here, while it has no link.
  time_point unlinked_at{};     ///< Or when it began, if it has had no link.
  error link_error{};           ///< Why the last link went.
};

/// Whether an endpoint or a session that ended for this cause has lost nothing.
[[nodiscard]] inline bool is_orderly(const error& cause) noexcept {
  return cause.code() == errc::closed || cause.code() == errc::peer_closed ||
         cause.code() == errc::peer_shutdown;
}

} // namespace weft::detail
