"""The exceptions, and which of weft's error codes each stands for."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

_T = TypeVar("_T")


class Error(Exception):
    """The base of every failure that weft reports.

    One that a time-out, a cancellation or a session's end led to is of two classes. So a call that
    ran out of time is both `TimedOut` and either `NotSent` or `OutcomeUnknown`.
    """

    code: str = "unknown"
    """weft's own name for it, such as "no_handler"."""
    cause: str | None = None
    """The code of what led to it."""
    status: int = 0
    """For a `RemoteError`, what the peer gave `Request.fail`."""

    def __reduce__(self) -> tuple[Any, ...]:
        if "code" not in vars(self):
            return type(self), self.args
        return make_error, (self.code, str(self), self.cause, self.status)


class InvalidArgument(Error, ValueError):
    """An option, an address or a buffer is wrong."""


class NotSent(Error):
    """The operation certainly had no effect, so it is safe to try again."""


class OutcomeUnknown(Error):
    """The operation may have taken effect, or may yet. It does not do so twice."""


class TimedOut(Error, TimeoutError):
    """An operation's time-out passed, or a session had no link for `session_timeout`."""


class Cancelled(Error):
    """`Operation.cancel` ended the operation."""


class Closed(Error, ConnectionError):
    """The runtime, the endpoint or its session has ended."""


class Unreachable(Error, ConnectionError):
    """There is no link to the peer, or none that both sides can use."""


class AuthenticationFailed(Error, ConnectionError):
    """One side has not proved itself to the other."""


class AddressInUse(Error, OSError):
    """Something else listens there."""


class Rejected(Error):
    """The peer turned the message or the call down. Later ones go on."""


class NoHandler(Rejected):
    """The peer has no handler for that id."""


class MessageTooLarge(Rejected):
    """The message is larger than the peer's `max_payload_bytes`."""


class Truncated(Rejected):
    """The receive's buffer is too small for its message."""


class RemoteError(Error):
    """The peer's handler failed the call, or raised."""


class AccessError(Error):
    """A range is outside its region, a right is missing, or the region is closed."""


class LimitReached(Error):
    """The message names the limit, be it weft's or the process's."""


class Unsupported(Error):
    """The kernel, the memory or the peer cannot do that."""


_CODES: dict[type[Error], str] = {
    InvalidArgument: "invalid_argument invalid_address unmapped_memory read_only_memory "
    "length_overflow key_out_of_range key_in_use malformed_payload",
    NotSent: "not_sent",
    OutcomeUnknown: "outcome_unknown",
    TimedOut: "timed_out",
    Cancelled: "cancelled",
    Closed: "closed peer_closed peer_shutdown peer_restarted session_reset actor_failed",
    Unreachable: "unreachable link_lost transport_unavailable incompatible_peer protocol_error",
    AuthenticationFailed: "authentication_failed",
    AddressInUse: "address_in_use",
    Rejected: "refused handler_failed request_dropped",
    NoHandler: "no_handler",
    MessageTooLarge: "message_too_large",
    Truncated: "truncated",
    RemoteError: "remote_error",
    AccessError: "invalid_key access_denied out_of_bounds misaligned put_failed",
    LimitReached: "limit_reached memlock_limit out_of_keys",
    Unsupported: "unsupported",
}
_CLASSES = {code: kind for kind, codes in _CODES.items() for code in codes.split()}


def require(value: object, kind: type[_T], name: str) -> _T:
    """Gives the value, or raises the TypeError that names the argument."""
    if not isinstance(value, kind):
        wanted = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
        raise TypeError(f"{name} must be a {wanted}, not {type(value).__name__}")
    return value


@functools.cache
def _class_for(code: str, cause: str | None) -> type[Error]:
    kind = _CLASSES.get(code, Error)
    also = _CLASSES.get(cause or "", Error)
    # A remote error's cause is the peer's own affair: its time-out is not this side's.
    if issubclass(kind, (also, RemoteError, OSError)):
        return kind
    if issubclass(also, kind):
        return also
    return type(kind.__name__, (kind, also), {"__module__": "weft"})


def make_error(code: str, message: str, cause: str | None = None, status: int = 0) -> Error:
    """The exception for one of weft's error codes."""
    made = _class_for(code, cause)(message)
    made.code, made.cause, made.status = code, cause, status
    return made
