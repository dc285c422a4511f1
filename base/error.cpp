#include <weft/error.hpp>

#include <array>
#include <utility>

namespace weft {
namespace {

struct description {
  std::string_view name;
  std::string_view sentence;
};

// Indexed by the code's value.
constexpr auto descriptions = std::to_array<description>({
    {"none", "no error"},
    {"would_block", "there is no room now; try again when the endpoint is writable"},
    {"invalid_argument", "an argument is out of range"},
    {"invalid_address", "the address is not valid"},
    {"address_in_use", "the address is in use"},
    {"unreachable", "the peer cannot be reached"},
    {"transport_unavailable", "no allowed transport can be used"},
    {"protocol_error", "the peer broke the protocol"},
    {"incompatible_peer", "the peer is not compatible"},
    {"refused", "the receiver refused it"},
    {"no_handler", "the receiver has no handler for the message's id"},
    {"handler_failed", "the receiver's handler threw an exception"},
    {"message_too_large",
     "the message does not fit the receiver's buffer, receive_budget_bytes or max_payload_bytes"},
    {"not_sent", "the message was not sent"},
    {"outcome_unknown", "the message may or may not have been delivered"},
    {"session_reset", "the session was reset"},
    {"timed_out", "the time ran out"},
    {"cancelled", "the operation was cancelled"},
    {"closed", "the endpoint is closed"},
    {"peer_closed", "the peer closed the endpoint"},
    {"peer_shutdown", "the peer is shutting down"},
    {"peer_restarted", "the peer has restarted"},
    {"link_lost", "the link was lost"},
    {"actor_failed", "an actor failed"},
    {"system_error", "a system call failed"},
    {"unsupported", "this kernel, link or device cannot do it"},
    {"limit_reached", "a limit was reached"},
    {"busy", "it is still in use"},
    {"unmapped_memory", "the memory is not mapped"},
    {"read_only_memory", "the memory is read-only"},
    {"length_overflow", "the range wraps around"},
    {"memlock_limit", "the memlock limit was reached"},
    {"key_out_of_range", "the key is out of range"},
    {"key_in_use", "the key is taken"},
    {"out_of_keys", "no reserved key is left"},
    {"invalid_key", "the key is wrong, revoked, or from before a restart"},
    {"access_denied", "the region does not give that right"},
    {"out_of_bounds", "the range is not inside the region"},
    {"misaligned", "the atomic's word is not aligned to its size"},
    {"truncated", "the message does not fit the receive that it matched"},
    {"put_failed", "it was queued behind a put that failed"},
    {"remote_error", "the peer's handler failed the call"},
    {"request_dropped", "the peer dropped the request without an answer"},
    {"error_pending", "an operation has failed; fetch it with read_error, or read the counter"},
    {"would_deadlock", "a shard's own thread cannot block; use a callback or co_await"},
    {"authentication_failed", "authentication failed"},
    {"application", "the application failed the call"},
    {"malformed_payload", "the payload does not decode"},
});

description describe(errc code) noexcept {
  const auto index = static_cast<std::size_t>(code);
  return index < descriptions.size() ? descriptions[index]
                                     : description{"unknown", "an error of a later release"};
}

} // namespace

std::string_view to_string(errc code) noexcept {
  return describe(code).name;
}

error::error(errc code, std::string message, errc cause)
    : code_{code}, cause_{cause}, message_{std::make_shared<std::string>(std::move(message))} {}

std::string error::message() const {
  return message_ ? *message_ : std::string{describe(code_).sentence};
}

} // namespace weft
