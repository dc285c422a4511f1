#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <weft/message.hpp>

#include "base/bytes.hpp"
#include "base/scattered.hpp"

// The frames that every link carries. docs/protocol.md describes them.

namespace weft::detail {

/// A frame's number: the count of log bytes before it in its direction of the session.
using log_position = std::uint64_t;

/// The count of messages before this one in its direction of the session.
using message_number = std::uint64_t;

inline constexpr auto no_message = ~message_number{0};

/// Names a large transfer: a message's number, or for an answer its request's with the top bit set.
using transfer_id = std::uint64_t;

[[nodiscard]] constexpr transfer_id answer_id(message_number request) noexcept {
  return request | (transfer_id{1} << 63U);
}
[[nodiscard]] constexpr message_number request_of(transfer_id id) noexcept {
  return id & ~answer_id(0);
}
[[nodiscard]] constexpr bool is_answer(transfer_id id) noexcept {
  return id >= answer_id(0);
}

/// What a frame of the message lane asks for.
enum class operation_kind : std::uint8_t {
  message = 0,
  posted = 1,
  tagged = 2,
  put = 3,
  get = 4,
  atomic = 5,
  call = 6,
  control = 7, ///< For the peer's session, and not for its host.
};

/// The id field of an operation_kind::control.
namespace control_id {
inline constexpr auto put_error_ack = message_id{0}; ///< The sender knows that a put has failed.
inline constexpr auto first_ranges = message_id{1};  ///< Begins the list of the next transfer.
inline constexpr auto more_ranges = message_id{2};
} // namespace control_id

/// Whether it ends with an answer, and not with a report of its delivery.
[[nodiscard]] constexpr bool is_request(operation_kind kind) noexcept {
  return kind >= operation_kind::get && kind <= operation_kind::call;
}

[[nodiscard]] constexpr std::uint8_t flags_of(operation_kind kind) noexcept {
  return static_cast<std::uint8_t>(static_cast<unsigned>(kind) << 4U);
}

enum class frame_type : std::uint8_t {
  none = 0, ///< In a ring: nothing has been published here yet.

  // Numbered, kept in the log and replayed. The message lane: under credit, delivered in order.
  message = 1,
  rendezvous_request = 2,
  tombstone = 3,
  finish = 4,
  rma_notification = 5, ///< In place of an operation that the NIC has carried out.

  // Numbered too. The reply lane: acted on at arrival, so these overtake waiting messages.
  rejection = 8,
  cancel = 9,
  answer = 10,
  answer_rendezvous = 11,
  deferral = 12,   ///< The receiver has no buffer for a large message yet, and goes on without it.
  resolution = 13, ///< How a deferred message has ended.

  // Made afresh for each link, and never replayed. 18 to 20 are the bulk lane.
  start = 16,
  status = 17,
  clear_to_send = 18,
  chunk = 19,
  bulk_credit = 20,
  window = 21,
  filler = 22,
  clock = 23, ///< See peer_clock.
};

[[nodiscard]] constexpr bool is_numbered(frame_type type) noexcept {
  return type < frame_type::start;
}

namespace frame_flag {
inline constexpr std::uint8_t confirm = 1; ///< Message lane: report its delivery at once.
inline constexpr std::uint8_t fenced = 2;  ///< Message lane: it waits for earlier puts and gets.
inline constexpr std::uint8_t has_immediate = 4; ///< Message lane: see operation_header.
inline constexpr std::uint8_t transfer = 8;      ///< See is_transfer and is_notification.
inline constexpr std::uint8_t has_metadata = 8;  ///< Of a call: see operation_header.
inline constexpr std::uint8_t lent = 128;        ///< rendezvous_request: the message is a loan.
inline constexpr std::uint8_t afresh = 1;        ///< clock: forget the earlier readings.
inline constexpr std::uint8_t probe = 1;         ///< status: answer with one.
inline constexpr std::uint8_t settled = 2;       ///< status: the sender needs nothing more.
inline constexpr std::uint8_t aborted = 4;       ///< status: the sender has given the session up.
inline constexpr std::uint8_t leaving = 8;   ///< finish or status: its runtime is shutting down.
inline constexpr std::uint8_t new_port = 16; ///< status: a better link may be had now.
} // namespace frame_flag

struct frame_header {
  /// In the message lane, and of a rejection.
  [[nodiscard]] constexpr operation_kind kind() const noexcept {
    return static_cast<operation_kind>((flags >> 4U) & 7U);
  }

  frame_type type = frame_type::none;
  std::uint8_t flags = 0;
  message_id id{};
  std::uint32_t size = 0; ///< Of the body, without padding.
};

/// No call is served while the large replies that wait to be asked for fill this many windows.
inline constexpr std::size_t max_reply_windows = 16;

[[nodiscard]] constexpr bool is_fenced(frame_header header) noexcept {
  return (header.flags & frame_flag::fenced) != 0;
}

[[nodiscard]] constexpr bool is_transfer(frame_header header) noexcept {
  return (header.flags & frame_flag::transfer) != 0 &&
         (header.kind() == operation_kind::put || header.kind() == operation_kind::get);
}

/// Whether it is a put whose failure takes later operations along. A transfer fails alone.
[[nodiscard]] constexpr bool is_leading_put(frame_header header) noexcept {
  return header.kind() == operation_kind::put && !is_transfer(header);
}

/// Whether it is the message that follows a transfer. It is owed whatever becomes of other puts.
[[nodiscard]] constexpr bool is_notification(frame_header header) noexcept {
  return (header.flags & frame_flag::transfer) != 0 && header.kind() == operation_kind::message;
}

/// Whether an operation waits for earlier puts, and fails with them.
[[nodiscard]] constexpr bool depends_on_puts(frame_header header) noexcept {
  return is_fenced(header) || (header.kind() != operation_kind::put &&
                               header.kind() != operation_kind::get && !is_notification(header));
}

/// The id that a host is told of. Other kinds use the field for something else.
[[nodiscard]] constexpr message_id reported_id(frame_header header) noexcept {
  const bool has_id =
      header.kind() == operation_kind::message || header.kind() == operation_kind::call;
  return has_id ? header.id : message_id{};
}

/// The operation header follows.
struct rendezvous_body {
  std::uint64_t size = 0;
};

/// Of every frame of the reply lane but an answer.
struct outcome_body {
  message_number message = 0;
  std::uint64_t code = 0; ///< An errc, or for an answer_rendezvous the size.
};

struct start_body {
  std::uint64_t epoch = 0;
  log_position position = 0; ///< Of the first numbered frame on this link.
};

struct status_body {
  log_position received = 0;
  message_number delivered = 0;
  std::uint64_t rejections = 0; ///< How many of the delivered ones were rejected or deferred.
  std::uint64_t credit = 0;     ///< The total of message-lane bytes that may have been sent.
  message_number awaited = 0;   ///< Report deliveries at once until this many are done.
};

/// A place in a large message: the body of a clear-to-send, and what precedes a chunk's data.
struct bulk_place {
  transfer_id message = 0;
  std::uint64_t offset = 0;
};

/// The id field of a clear-to-send, which the chunks that follow it repeat. A receiver that has
/// missed chunks asks again with a new ticket, and so can tell those that are still on their way.
/// Chunks that go unasked have `unasked`, and so does everything without feature::streamed_chunks.
enum class chunk_ticket : std::uint16_t { unasked = 0 };

struct clear_to_send {
  bulk_place place;
  chunk_ticket ticket{};
};

/// A chunk as its receiver sees it, or what is left of one.
struct incoming_chunk {
  bulk_place place;
  std::size_t size = 0;
  chunk_ticket ticket{};
};

inline constexpr std::size_t header_bytes = sizeof(frame_header);
static_assert(header_bytes == 8);

/// A frame's length with its header and its padding to 8 bytes.
[[nodiscard]] constexpr std::size_t frame_bytes(std::size_t body) noexcept {
  return header_bytes + ((body + 7U) & ~std::size_t{7});
}

inline constexpr std::size_t max_frame_bytes = frame_bytes(large_message_bytes - 1);
inline constexpr std::size_t max_small_answer_bytes =
    large_message_bytes - 1 - sizeof(message_number);
inline constexpr std::size_t max_filler_bytes = 56;
inline constexpr std::size_t max_chunk_bytes = std::size_t{4} << 20U;
inline constexpr std::size_t min_window_bytes = std::size_t{128} << 10U;
inline constexpr std::size_t max_window_bytes = std::size_t{64} << 20U;

/// What a sender may use before its first status: every receiver has at least this window.
inline constexpr std::uint64_t initial_credit = min_window_bytes;

/// Large messages that may be announced and not yet delivered.
inline constexpr std::size_t max_open_rendezvous = 64;

/// The limits on operations in flight grow with the window, by up to this factor.
inline constexpr std::size_t max_growth = 16;

/// Whether the type is known and the size is one that it can have. Links check this before they
/// wait for, or look at, a body.
[[nodiscard]] constexpr bool is_well_formed(frame_header header) noexcept {
  if (header.type == frame_type::message) [[likely]] { // Spares the switch its indirect jump.
    return header.size < large_message_bytes;
  }
  switch (header.type) {
    case frame_type::message:
    case frame_type::rma_notification:
    case frame_type::tombstone: return header.size < large_message_bytes;
    case frame_type::rendezvous_request:
    case frame_type::answer:
      return header.size >= sizeof(std::uint64_t) && header.size < large_message_bytes;
    case frame_type::finish: return header.size == 0;
    case frame_type::rejection:
    case frame_type::deferral:
    case frame_type::resolution:
    case frame_type::answer_rendezvous:
    case frame_type::cancel: return header.size == sizeof(outcome_body);
    case frame_type::start: return header.size == sizeof(start_body);
    case frame_type::status: return header.size == sizeof(status_body);
    case frame_type::clear_to_send: return header.size == sizeof(bulk_place);
    case frame_type::bulk_credit:
    case frame_type::clock:
    case frame_type::window: return header.size == sizeof(std::uint64_t);
    case frame_type::filler: return header.size <= max_filler_bytes - header_bytes;
    case frame_type::chunk:
      return header.size > sizeof(bulk_place) &&
             header.size <= sizeof(bulk_place) + max_chunk_bytes;
    case frame_type::none: break;
  }
  return false;
}

/// A whole frame with a small fixed body, laid out as on the wire.
struct control_frame {
  frame_header header;
  std::array<std::byte, sizeof(status_body)> storage{};

  template <class Body>
  [[nodiscard]] static control_frame of(frame_type type, const Body& body, std::uint8_t flags = 0,
                                        message_id id = {}) noexcept {
    static_assert(sizeof body <= sizeof storage && sizeof body % 8 == 0);
    auto frame = control_frame{{type, flags, id, sizeof body}};
    store(frame.storage.data(), body);
    return frame;
  }

  [[nodiscard]] const_bytes body() const noexcept { return {storage.data(), header.size}; }
  [[nodiscard]] const_bytes whole() const noexcept {
    return bytes_of(*this).first(header_bytes + header.size);
  }
};

/// A fragment of a large message, in the sender's own memory.
struct outgoing_chunk {
  bulk_place place;
  scattered_span<const_bytes> data;
  chunk_ticket ticket{};

  /// At most `size` bytes of its start.
  [[nodiscard]] outgoing_chunk first(std::size_t size) const noexcept {
    return {place, data.first(size), ticket};
  }

  [[nodiscard]] frame_header header() const noexcept {
    return {frame_type::chunk, 0, static_cast<message_id>(ticket),
            static_cast<std::uint32_t>(sizeof place + data.size())};
  }
};

} // namespace weft::detail
