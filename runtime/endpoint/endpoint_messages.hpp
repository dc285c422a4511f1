#pragma once

#include <cstdint>
#include <memory>

#include "runtime/endpoint/queued_operation.hpp"
#include "runtime/shard/mailbox.hpp"
#include "transport/control_channel.hpp"
#include "transport/protocol/session_lifecycle.hpp"

namespace weft::detail {

// What the rest of the runtime sends to an endpoint's actor. CAF copies messages, so what cannot be
// copied is behind a shared_ptr.

/// Numbers an endpoint's tries for a link, so that late news of one cannot touch a newer one.
enum class attempt_id : std::uint64_t {};

/// A connection whose greeting is over.
struct incoming_connection {
  control_channel channel;
  handshake::hello peer;
  handshake::request request;
};

struct connection_offered {
  std::shared_ptr<incoming_connection> connection;
};

struct close_requested {
  close_request request;
};

struct link_failed {
  /// This side lacked something. Such a link sets up well and then fails, again and again.
  [[nodiscard]] bool for_want_of_resources() const noexcept {
    return why.code() == errc::transport_unavailable || why.code() == errc::memlock_limit;
  }

  /// Whether the session's time-out starts anew.
  [[nodiscard]] bool worked() const noexcept {
    return peer_was_heard && (healthy || !for_want_of_resources());
  }

  error why;
  transport kind = transport::none;
  attempt_id attempt{};
  bool peer_was_heard = false;
  bool healthy = false; ///< It lasted, or it moved the session forward.
};

/// An operation's stop token has fired. These say where to find the operation.
struct operation_cancelled {
  queue_position queued_at;
  message_number deferred_as = no_message;
};

/// The host has decided about a message that stayed at its sender.
struct message_matched {
  std::uint64_t session = 0; ///< An endpoint_state::session_key().
  message_number message = 0;
  std::shared_ptr<target_buffer> target{}; ///< If null, the sender is only told `outcome`.
  errc outcome = errc::none;
};

/// The host wants the buffer back that this message is being fetched into.
struct receive_cancelled {
  std::uint64_t session = 0;
  message_number message = 0;
};

// Doorbells.

/// The submission queue has just stopped being empty.
struct work_submitted {};
/// The host has paused or resumed delivery, or has made room.
struct delivery_changed {};
/// The peer has said something about the session's end, or the last hold on it has gone.
struct session_changed {};
/// An earlier connect on the channel has its number, or another endpoint has merged into this.
struct dial_allowed {};
struct link_drop_requested {};
struct port_gained {};
struct timeouts_changed {};

using endpoint_mailbox =
    mailbox<connection_offered, close_requested, link_failed, operation_cancelled, message_matched,
            receive_cancelled, work_submitted, delivery_changed, session_changed, dial_allowed,
            link_drop_requested, port_gained, timeouts_changed>;

} // namespace weft::detail
