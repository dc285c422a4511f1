#pragma once

#include <cstdint>
#include <optional>

#include "base/secret.hpp"
#include "transport/protocol/connection_table.hpp"

namespace weft::detail {

/// A session's place in its domain's connection table.
struct connection_slot {
  peer_key peer;
  connection_id connection{};
  endpoint_id local{};
};

/// What the handshakes of one session have settled, and every later one has to agree with.
struct session_identity {
  /// The first secret that the peer shows is the one that it has to show from then on.
  [[nodiscard]] bool admits(const secret& shown) const noexcept {
    return !peer_secret || same_secret(*peer_secret, shown);
  }

  secret own_secret{};
  std::optional<secret> peer_secret{};
  std::optional<connection_slot> slot{};
  negotiated_protocol protocol{};   ///< Set with `slot`. A peer's process never changes its own.
  bool established = false;         ///< The session has had a link.
  std::uint64_t epoch = 0;          ///< The highest that either side has welcomed.
  std::uint64_t proposed_epoch = 0; ///< The highest that this side has asked for, or been told.
};

/// Why a handshake gave no link, and what follows from that.
struct handshake_failure {
  enum class action : std::uint8_t {
    retry,
    settle, ///< There is no better link to be had.
    reset,  ///< The session is gone at the peer.
    close,  ///< Dialling again is of no use.
  };

  error why{};
  action next = action::retry;
  std::optional<handshake::reason> tell_peer{};
};

[[nodiscard]] inline handshake_failure message_out_of_turn() {
  return {{errc::protocol_error, "the peer sent a handshake message out of turn"}};
}

} // namespace weft::detail
