#pragma once

#include <cstdint>

#include <weft/services.hpp>

// What a test can ask of a peer process. Each order is a message of 64-bit words, and the peer
// turns one down by throwing, so that its completion is the answer.

namespace weft::test::orders {

/// (stream, count, size...): stream checked messages back.
inline constexpr auto stream = message_id{100};
/// (count): exactly that many checked messages have arrived, whole and in order.
inline constexpr auto confirm = message_id{101};
/// (): stop consuming from this endpoint.
inline constexpr auto pause = message_id{102};
/// (size): die by SIGKILL with half of a checked message written into weft's buffer.
inline constexpr auto die_packing = message_id{103};
/// (port, delay in nanoseconds, index): connect to loopback on `channel`, and send the label of
/// that index to spare_id.
inline constexpr auto dial = message_id{104};
/// A call of (count, a packed region descriptor): add 1 to the caller's counter that many times,
/// and reply with the values found.
inline constexpr auto add_ones = message_id{105};

/// A call: reply with the packed descriptor of a mebibyte to read and write, which holds
/// pattern({}).
inline constexpr auto lend_region = message_id{106};
/// A call: reply with its own bytes.
inline constexpr auto echo = message_id{107};
/// (tag, size): send a tagged message that holds pattern({tag}).
inline constexpr auto send_tagged = message_id{108};

/// A lent message: borrow it, and keep it until the next.
inline constexpr auto hold = message_id{109};

/// A call: reply with the bytes that are held, if they are intact, and give them back.
inline constexpr auto give_back = message_id{110};

/// Names a file of the test's, by its process and descriptor, and a number to append to that.
struct ticket {
  std::int32_t process = 0;
  std::int32_t descriptor = 0;
  std::uint64_t number = 0;
};

/// Appends the number, and gives it back.
inline constexpr auto punch = method<ticket, std::uint64_t>{111, "punch"};
/// `echo`, as a pool may repeat it.
inline constexpr auto typed_echo =
    method<std::vector<std::byte>, std::vector<std::byte>>{107, "echo", idempotent};
/// Writes back each item.
inline constexpr auto echo_items =
    stream_method<std::vector<std::byte>, std::vector<std::byte>>{112};

inline constexpr auto channel = "race";

} // namespace weft::test::orders
