#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <tl/expected.hpp>

namespace weft {

/// What went wrong. The values are fixed and the list is open: expect ones you do not know.
enum class errc : std::uint16_t {
  none = 0,
  would_block = 1,           ///< No room now, and nothing was sent. See endpoint::when_writable.
  invalid_argument = 2,      ///< An option or argument is out of range.
  invalid_address = 3,       ///< Not `host:port`, or not an address of this machine.
  address_in_use = 4,        ///< Something else listens there.
  unreachable = 5,           ///< The name did not resolve or the dial failed.
  transport_unavailable = 6, ///< No allowed transport works, here or with this peer.
  protocol_error = 7,        ///< The peer sent something that the protocol forbids.
  incompatible_peer = 8,     ///< No common protocol version, or another domain.
  refused = 9,               ///< The peer's host turned the session or the message down.
  no_handler = 10,           ///< The peer has no handler for the message's id.
  handler_failed = 11,       ///< The peer's handler threw.
  message_too_large = 12,    ///< The message does not fit the receiver's buffer or budget.
  not_sent = 13,             ///< The operation certainly had no effect. See error::cause.
  outcome_unknown = 14,      ///< The operation may have taken effect. See error::cause.
  session_reset = 15,        ///< The session ended. See endpoint::acknowledge_reset.
  timed_out = 16,            ///< A deadline passed.
  cancelled = 17,            ///< The operation's stop token was triggered.
  closed = 18,               ///< This side closed the endpoint or the runtime.
  peer_closed = 19,          ///< The peer closed the endpoint.
  peer_shutdown = 20,        ///< The peer's runtime is leaving.
  peer_restarted = 21,       ///< The peer's process is gone. Another may answer at its address.
  link_lost = 22,            ///< The link broke or fell silent.
  actor_failed = 23,         ///< One of weft's actors failed or was killed.
  system_error = 24,         ///< A system call failed.
  unsupported = 25,          ///< The kernel cannot do that, or not for this memory.
  limit_reached = 26,        ///< The message names the limit.
  busy = 27,                 ///< Something still uses it.
  unmapped_memory = 28,      ///< Part of the range is not mapped, or not readable.
  read_only_memory = 29,     ///< The rights allow writing, and the mapping does not.
  length_overflow = 30,      ///< The range wraps around.
  memlock_limit = 31,        ///< RLIMIT_MEMLOCK does not allow pinning that much.
  key_out_of_range = 32,     ///< Not below domain_options::user_keys.
  key_in_use = 33,           ///< Another region has that key.
  out_of_keys = 34,          ///< All of domain_options::reserved_keys are taken.
  invalid_key = 35,          ///< The descriptor names no open region of the peer's.
  access_denied = 36,        ///< The region lacks the right.
  out_of_bounds = 37,        ///< The range is not inside the region.
  misaligned = 38,      ///< An atomic's word is not aligned to its size in the target's memory.
  truncated = 39,       ///< The receive is too small for its message.
  put_failed = 40,      ///< It was queued behind a put that failed, and had no effect.
  remote_error = 41,    ///< The peer's handler failed the call. See error::cause.
  request_dropped = 42, ///< The peer's host destroyed the request without an answer.
  error_pending = 43,   ///< A completion queue or counter has a failure to show.
  would_deadlock = 44,  ///< The caller is the thread that would have to end the wait.
  authentication_failed = 45, ///< One side has not proved itself to the other.
  application = 46,           ///< The host's own failure. See error::status.
  malformed_payload = 47,     ///< The bytes are not a value of the type that was declared.
};

/// The enumerator's name, such as "would_block".
[[nodiscard]] std::string_view to_string(errc code) noexcept;

/// A code for programs and a sentence for people. Without a sentence it allocates nothing.
class error {
public:
  error() noexcept = default;
  explicit error(errc code) noexcept : code_{code} {}
  error(errc code, std::string message, errc cause = errc::none);

  /// A failure in the host's own terms, with the code `application`. `status` is an integer or an
  /// enumerator of up to 32 bits, and reaches the caller of a call that is failed with this.
  template <class Status>
    requires std::is_enum_v<Status> || std::is_integral_v<Status>
  [[nodiscard]] static error of_status(Status status, std::string message) {
    return error{errc::application, std::move(message)}.with_status(
        static_cast<std::int32_t>(status));
  }

  [[nodiscard]] error with_status(std::int32_t status) const noexcept {
    auto changed = *this;
    changed.status_ = status;
    return changed;
  }

  [[nodiscard]] errc code() const noexcept { return code_; }

  /// What of_status() was given, here or at the peer. Otherwise 0.
  template <class Status = std::int32_t>
  [[nodiscard]] Status status() const noexcept {
    return static_cast<Status>(status_);
  }

  /// What led to it, as for `not_sent` or `remote_error`; `none` if that is not known.
  [[nodiscard]] errc cause() const noexcept { return cause_; }

  /// Names the cause and, where there is one, the remedy. A peer's words in it are escaped.
  [[nodiscard]] std::string message() const;

  explicit operator bool() const noexcept { return code_ != errc::none; }

private:
  errc code_ = errc::none;
  errc cause_ = errc::none;
  std::int32_t status_ = 0;
  std::shared_ptr<const std::string> message_;
};

template <class T = void>
using result = tl::expected<T, error>;

} // namespace weft

/// What result::value() throws after a failure. what() is the error's message.
template <>
class tl::bad_expected_access<weft::error> : public std::exception {
public:
  explicit bad_expected_access(weft::error why)
      : error_{std::move(why)}, text_{std::make_shared<std::string>(error_.message())} {}

  [[nodiscard]] const char* what() const noexcept override { return text_->c_str(); }

  [[nodiscard]] const weft::error& error() const& noexcept { return error_; }
  [[nodiscard]] weft::error& error() & noexcept { return error_; }
  [[nodiscard]] weft::error&& error() && noexcept { return std::move(error_); }

private:
  weft::error error_;
  std::shared_ptr<const std::string> text_;
};
