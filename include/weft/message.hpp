#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <weft/error.hpp>

namespace weft {

class endpoint;

namespace detail {
class delivery;
class loan_state;
} // namespace detail

/// Chooses the handler at the receiver. All values are the host's.
enum class message_id : std::uint16_t {};

/// Messages from this size up are large: the receiver pulls them into a buffer of its choosing.
inline constexpr std::size_t large_message_bytes = std::size_t{64} << 10U;
/// 1 TiB. A longer message, put or call is refused with `message_too_large`.
inline constexpr std::size_t max_message_bytes = std::size_t{1} << 40U;

/// A payload that outlives its handler and its runtime. It counts against the receive budget
/// until it is destroyed, which any thread may do.
class payload {
public:
  payload() noexcept = default;
  payload(payload&& other) noexcept;
  payload& operator=(payload&& other) noexcept;
  payload(const payload&) = delete;
  payload& operator=(const payload&) = delete;
  ~payload() = default;

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

  /// runtime_options::headroom_bytes, directly in front of bytes().
  [[nodiscard]] std::span<std::byte> headroom() const noexcept { return headroom_; }

  /// Makes the bytes the host's own, so that keeping them no longer holds the sender back.
  void release_from_budget() const;

private:
  friend class detail::delivery;

  std::shared_ptr<void> owner_;
  std::span<std::byte> headroom_;
  std::span<std::byte> bytes_;
};

/// The bytes of a message, kept past its handler to be read. Those of a message that was lent on
/// this host are the lender's own, and go back when the last copy of this is destroyed. Others are
/// a payload. It may outlive the runtime. Any thread.
class loan {
public:
  loan() noexcept = default;

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept;

  /// Whether the bytes are the lender's own.
  [[nodiscard]] bool is_in_place() const noexcept;

  /// False once the lender has taken the bytes back, by a time-out, a cancellation or the session's
  /// end. They stay mapped, but may change. Ask after reading them: true means that all that was
  /// read so far is the message.
  [[nodiscard]] bool is_intact() const noexcept;

  /// As payload::release_from_budget, for one that is not in place. One thread at a time.
  void release_from_budget() const;

private:
  friend class detail::delivery;

  std::shared_ptr<const detail::loan_state> state_;
};

/// A view of one delivered message. It, its copies and its bytes are valid until the handler
/// returns.
class message {
public:
  [[nodiscard]] message_id id() const noexcept { return parts_->id; }

  /// Aligned to 8 bytes, unless they lie in a buffer that the host supplied or in a lent slice.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return parts_->bytes; }

  /// Who spoke. Copy the handle to keep it.
  [[nodiscard]] const weft::endpoint& endpoint() const noexcept { return *parts_->from; }

  /// Keeps the payload. A large message that weft allocated is handed over; others are copied,
  /// which throws std::bad_alloc if there is no memory.
  /// For a loan that its lender takes back meanwhile, it throws std::runtime_error.
  [[nodiscard]] payload retain() const;

  /// As retain(), but a message that was lent on this host is not copied.
  [[nodiscard]] loan borrow() const;

private:
  friend class detail::delivery;

  /// Apart, so that a message is passed in a register.
  struct parts {
    message_id id;
    std::span<const std::byte> bytes;
    const weft::endpoint* from;
    detail::delivery* source;
  };

  explicit message(const parts& viewed) noexcept : parts_{&viewed} {}

  const parts* parts_;
};

/// Where a large message is to land.
struct receive_buffer {
  /// At least as long as the message.
  std::span<std::byte> bytes{};
  /// Optional. weft drops it, on the shard, when it is done with `bytes`: after the handler, or
  /// when the message will never arrive whole.
  std::shared_ptr<void> owner{};
};

/// Runs on the endpoint's shard, one message at a time for each endpoint. It must not block.
using message_handler = std::function<void(message)>;

/// Runs on the endpoint's shard when a large message is announced, after the handlers of all
/// earlier small messages. In a row of large messages it is asked up to eight ahead, so each needs
/// its own buffer. `would_block` holds delivery until endpoint::resume_delivery; any other error
/// fails the message at its sender with `refused`.
using buffer_supplier = std::function<result<receive_buffer>(const endpoint&, std::size_t size)>;

} // namespace weft
