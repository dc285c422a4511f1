#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include <weft/transport.hpp>

#include "base/secret.hpp"

// What two nodes say on a TCP connection to get a link. docs/protocol.md gives the order.

namespace weft::detail {

/// Counts the endpoints of one domain.
enum class endpoint_id : std::uint64_t {};

/// Counts the connections with one peer, on one channel.
enum class connection_id : std::uint64_t {};

inline constexpr std::uint16_t oldest_protocol_version = 1;
inline constexpr std::uint16_t newest_protocol_version = 1;
inline constexpr std::size_t max_name_bytes = 255;
/// In one handshake: one for each transport, and more for the ports of separate fabrics.
inline constexpr std::size_t max_proposals = 8;

/// The bits of hello::features. A new frame, field or kind of operation takes one, and is used only
/// with a peer that has it too.
namespace feature {
/// The `deferral` and `resolution` frames.
inline constexpr std::uint64_t deferred_messages = 1;
/// Chunks that go before their clear-to-send, cross ranges and carry tickets; the `window` frame.
inline constexpr std::uint64_t streamed_chunks = 2;
/// Puts and gets whose ranges are listed in frames of their own, and that fail alone.
inline constexpr std::uint64_t transfers = 4;
/// On shared memory: regions that are mapped by name, and loans.
inline constexpr std::uint64_t mapped_regions = 8;
/// A call carries its deadline by the caller's clock, and not its time-out; the `clock` frame.
inline constexpr std::uint64_t deadlines = 16;
/// A call's operation header may end in metadata.
inline constexpr std::uint64_t call_metadata = 32;
/// A status says `leaving` from the start of a drain.
inline constexpr std::uint64_t drain_notice = 64;

inline constexpr std::uint64_t all = deferred_messages | streamed_chunks | transfers |
                                     mapped_regions | deadlines | call_metadata | drain_notice;
} // namespace feature

/// What both sides of a session speak.
struct negotiated_protocol {
  [[nodiscard]] bool has(std::uint64_t wanted) const noexcept { return (features & wanted) != 0; }

  std::uint16_t version = oldest_protocol_version;
  std::uint64_t features = 0;
};

namespace handshake {

inline constexpr std::string_view magic = "weft";

/// Sent by the dialler, and answered with one.
struct hello {
  std::uint16_t oldest_version = oldest_protocol_version;
  std::uint16_t newest_version = newest_protocol_version;
  std::uint64_t features = feature::all;
  std::uint64_t incarnation = 0;
  std::string name{};
  std::string domain{};
  std::uint32_t encrypted = 0; ///< The transports that this side wants so: a bit for each value.
  std::uint64_t clock_ns = 0;  ///< The sender's monotonic clock. See peer_clock.

  void fields(auto& archive) {
    archive(oldest_version, newest_version, features, incarnation, name, domain, encrypted);
    archive.newer(clock_ns);
  }
};

/// Names the session that the dialler wants a link for.
struct request {
  connection_id connection{};
  endpoint_id endpoint{};
  std::uint64_t epoch = 0;
  bool resuming = false; ///< The session has had a link, so it must not be made anew.
  std::string channel{};
  secret session_secret{}; ///< The sender's for this session, the same in all its requests and
                           ///< welcomes.

  void fields(auto& archive) {
    archive(connection, endpoint, epoch, resuming, channel, session_secret);
  }
};

struct welcome {
  endpoint_id endpoint{};
  std::uint32_t transports = 0; ///< Those that the acceptor allows: a bit for each value.
  secret session_secret{};

  void fields(auto& archive) { archive(endpoint, transports, session_secret); }
};

enum class reason : std::uint16_t {
  unknown_session = 1, ///< Closed or never made. The hint is the next id that is not closed.
  stale_epoch = 2,     ///< The hint is the highest epoch seen.
  crossed = 3,         ///< Both sides dialled, and the other dial wins.
  by_host = 4,
  leaving = 5,
  no_transport = 6, ///< From the dialler: nothing is left to propose.
  unproven = 7,     ///< The dialler lacks the domain's credentials, or the session's secret.
  full = 8,         ///< The hint is the most endpoints that the acceptor has.
};

struct refusal {
  reason why{};
  std::uint64_t hint = 0;

  void fields(auto& archive) { archive(why, hint); }
};

struct proposal {
  transport kind = transport::none;
  std::string details{};

  void fields(auto& archive) { archive(kind, details); }
};

struct proposal_reply {
  bool accepted = false;
  bool lasting = false;  ///< If declined: proposing it again is of no use.
  std::string details{}; ///< If declined: why.

  void fields(auto& archive) { archive(accepted, lasting, details); }
};

/// The last proposal is the link. Both sides retire the old one.
struct commit {
  std::string details{};

  void fields(auto& archive) { archive(details); }
};

/// In place of a request: asks for the next page of the node's status.
struct inquiry {
  void fields(auto& archive) { archive(); }
};

struct page {
  static constexpr std::size_t max_bytes = 2000;

  bool last = false;
  std::string bytes{};

  void fields(auto& archive) { archive(last, bytes); }
};

/// A message's type on the wire is its index here, plus one.
using message =
    std::variant<hello, request, welcome, refusal, proposal, proposal_reply, commit, inquiry, page>;

inline constexpr std::size_t prefix_bytes = 8;
inline constexpr std::size_t max_body_bytes = 2048;

[[nodiscard]] std::string encode(const message& value);

/// How long the message that begins with `start` is, as far as can be told yet.
[[nodiscard]] result<std::size_t> expected_bytes(std::string_view start);

/// `whole` is as long as expected_bytes() says.
[[nodiscard]] result<message> decode(std::string_view whole);

/// What reason::unproven means as the answer to a hello.
[[nodiscard]] error lack_of_credentials();
/// Whether the two can talk: a common version and the same domain.
[[nodiscard]] result<> check_compatible(const hello& ours, const hello& theirs);

/// For two that are compatible.
[[nodiscard]] inline negotiated_protocol negotiate(const hello& ours,
                                                   const hello& theirs) noexcept {
  return {std::min(ours.newest_version, theirs.newest_version), ours.features & theirs.features};
}

[[nodiscard]] constexpr std::uint32_t bit_of(transport kind) noexcept {
  return 1U << (static_cast<unsigned>(kind) % 32U);
}

} // namespace handshake
} // namespace weft::detail
