#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include <weft/message.hpp>

#include "memreg/budget.hpp"
#include "runtime/matching/unexpected_message.hpp"
#include "runtime/node/node_context.hpp"

namespace weft::detail {

/// The memory that weft allocates for what one endpoint receives, within the receive budget. For
/// the shard's owner. After a `would_block` or a false, `wake` is called when there may be room.
class receive_memory {
public:
  receive_memory(const node_context& node, std::function<void()> wake);
  receive_memory(const receive_memory&) = delete;
  receive_memory& operator=(const receive_memory&) = delete;
  ~receive_memory() { budget_->stop_waiting(); }

  [[nodiscard]] memory_budget& budget() const noexcept { return *budget_; }
  /// What is left of the last session, which the host may never take, stops counting against this
  /// endpoint. It still counts against the total.
  void begin_session();

  /// Where a payload begins in its block, behind the host's headroom.
  [[nodiscard]] std::size_t payload_offset() const noexcept {
    return (node_->options.headroom_bytes + 15) / 16 * 16;
  }

  // For large transfers.
  /// With headroom, so that message::retain can hand it over.
  [[nodiscard]] result<receive_buffer> allocate_message(std::size_t size) {
    return allocate(*budget_, size, payload_offset(), 0);
  }
  [[nodiscard]] result<receive_buffer> allocate_unexpected(std::size_t size) {
    return allocate(*budget_, size, 0, 0);
  }
  [[nodiscard]] result<receive_buffer> allocate_reply(std::size_t size);

  // For small ones.
  [[nodiscard]] result<stored_payload> copy_unexpected(const_bytes bytes);
  /// Only an endpoint that holds something is made to wait, so that one endpoint's hoard does not
  /// stop the others.
  [[nodiscard]] bool has_room_for(std::size_t size);
  /// Null if there is no memory.
  [[nodiscard]] std::shared_ptr<std::byte> copy_request(const_bytes bytes) noexcept;

  /// Whether what the host has kept leaves too little room for that.
  [[nodiscard]] bool lacks_room_for(std::size_t size);

private:
  [[nodiscard]] result<receive_buffer> allocate(memory_budget& budget, std::size_t size,
                                                std::size_t headroom, std::size_t kept_beside);

  const node_context* node_;
  std::function<void()> wake_;
  std::shared_ptr<memory_budget> budget_;
  /// For large replies while they arrive. Apart, so that unread messages hold up no reply.
  std::shared_ptr<memory_budget> reply_budget_;
};

} // namespace weft::detail
