#pragma once

#include <weft/message.hpp>

#include "base/bytes.hpp"
#include "base/interface.hpp"
#include "transport/protocol/operation.hpp"

namespace weft::detail {

/// What a session needs of the world around it. These are called from inside the session, and may
/// send on it, but must not feed it frames or destroy it.
class session_host : public interface {
public:
  /// Runs the handler. `landed` is the buffer of a large message, and otherwise null.
  /// Gives `none`, `no_handler` or `handler_failed`.
  [[nodiscard]] virtual errc deliver(message_id id, const_bytes body, receive_buffer* landed) = 0;

  /// Finds room for a large message. `would_block` means: ask again at session::resume_delivery.
  [[nodiscard]] virtual result<receive_buffer> supply(message_id id, std::size_t size) = 0;

  /// An incoming message is being turned down.
  virtual void rejected(message_id id, errc why) = 0;

  /// An operation has ended.
  virtual void complete(operation ended, const result<>& outcome) = 0;

  /// The link must stop touching memory before this returns; the host then calls session::detach.
  virtual void drop_link(const error& why) = 0;
};

} // namespace weft::detail
