"""What handlers are given."""

from __future__ import annotations

import dataclasses

from weft import _core
from weft._buffers import Buffers
from weft._endpoint import Endpoint
from weft._errors import Error
from weft._loops import Hub


class Message:
    """A message for an `on_message` handler, which may keep it.

    A lent message goes back to its lender when this object and all views of `data` are gone.
    """

    __slots__ = ("_hub", "_native", "__weakref__")

    def __init__(self, hub: Hub, native: _core.Message) -> None:
        self._hub = hub
        self._native = native

    @property
    def id(self) -> int:
        """What it was sent with."""
        return self._native.id()

    @property
    def data(self) -> memoryview:
        """The bytes, without a copy. They are writable unless they are `in_place`."""
        return self._native.data()

    @property
    def endpoint(self) -> Endpoint:
        """Who sent it."""
        return Endpoint(self._hub, self._native.endpoint())

    @property
    def in_place(self) -> bool:
        """Whether the bytes are a lender's own."""
        return self._native.in_place()

    @property
    def intact(self) -> bool:
        """False once a lender has taken the bytes back. Ask after reading them."""
        return self._native.intact()


class Request:
    """A peer's call. It may be kept, and answered later from any thread, once.

    Dropping it unanswered fails the call.
    """

    __slots__ = ("_hub", "_native", "__weakref__")

    def __init__(self, hub: Hub, native: _core.Request) -> None:
        self._hub = hub
        self._native = native

    @property
    def id(self) -> int:
        """What it was called with."""
        return self._native.id()

    @property
    def data(self) -> memoryview:
        """The bytes, without a copy."""
        return self._native.data()

    @property
    def endpoint(self) -> Endpoint:
        """Who called."""
        return Endpoint(self._hub, self._native.endpoint())

    @property
    def metadata(self) -> dict[str, str]:
        """The caller's keys, in lower case, and values."""
        return self._native.metadata()

    @property
    def time_left(self) -> float | None:
        """Seconds until the caller's time-out, if it has one."""
        return self._native.time_left()

    @property
    def cancelled(self) -> bool:
        """Whether the caller has given up or the session has ended. A reply is then dropped."""
        return self._native.cancelled()

    def reply(self, data: Buffers = b"") -> None:
        """Answers, and never blocks. A buffer of 64 KiB or more is not copied: leave it alone."""
        self._native.reply(data)

    def fail(self, message: str, status: int = 0) -> None:
        """Has the caller raise `RemoteError`, with this 32-bit status and up to 4 KiB of text."""
        self._native.fail(message.encode(errors="backslashreplace"), status)


@dataclasses.dataclass(frozen=True)
class Event:
    """A change of an endpoint."""

    kind: str
    """"connected", "degraded", "resumed", "reset", "closed", "send_failed" or "delivery_failed".

    A later release may have more.
    """
    endpoint: Endpoint
    cause: Error | None
    pause: float
    """For "resumed": the seconds without a link."""
    unconfirmed: int
    """For "reset" and "closed": a bound on the operations that may not have been delivered."""
    id: int
    """For "send_failed" and "delivery_failed"."""
