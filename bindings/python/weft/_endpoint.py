"""One end of a session, and receives."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Literal, get_args

from weft import _core
from weft._buffers import Buffer, Buffers
from weft._errors import Error, make_error, require
from weft._loops import Hub
from weft._memory import Descriptor, Region, Transfer, native_of
from weft._operation import Closing, Operation

AtomicOp = Literal["add", "and", "or", "xor", "min", "max", "swap"]  # In the order of atomic_op.
Word = Literal["uint32", "uint64", "int32", "int64"]

_ATOMIC_OPS = {name: number for number, name in enumerate(get_args(AtomicOp))}
_ATOMICS = {word: getattr(_core.Endpoint, f"atomic_{word}") for word in get_args(Word)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EndpointInfo:
    """A snapshot of an endpoint. What the peer tells is empty until there has been a link."""

    status: str
    """"connecting", "connected", "degraded", "draining" or "closed"."""
    transport: str
    """Of the current link, or else the last: "shm", "verbs", "ud" or "tcp". At first "none"."""
    peer_name: str
    """The peer's own words, unless a certificate proves them. Print them with `repr`."""
    peer_address: str
    """What was dialled, or else where the peer dialled from."""
    local_address: str
    """Where the peer reached this node, if the peer dialled."""
    peer_is_local: bool
    """The peer is in this network namespace, so its death ends the session at once."""
    dialled: bool
    session_id: int
    authenticated: bool
    encrypted: bool
    reconnects: int
    send_backlog_bytes: int
    receive_backlog_bytes: int
    last_error: Error | None
    """Why the last link, dial or session failed."""


@dataclasses.dataclass(frozen=True, slots=True)
class Receipt:
    """A message that a receive got, or that a probe saw."""

    source: Endpoint
    size: int
    """Of the whole message, in bytes."""
    tag: int
    remote_data: int | None
    overflow: int
    """With `allow_truncation`: how many of `size` bytes are not in the buffer."""
    from_earlier_session: bool


def receipt_of(hub: Hub, raw: _core.RawReceipt) -> Receipt:
    return Receipt(Endpoint(hub, raw[0]), *raw[1:])


class ClaimedMessage:
    """A message that no other receive can get. Dropping it unreceived discards it."""

    __slots__ = ("_hub", "_native", "receipt")

    def __init__(self, hub: Hub, native: _core.Claim) -> None:
        self._hub = hub
        self._native = native
        self.receipt = receipt_of(hub, native.receipt())
        """Has the size, for making a buffer."""

    def receive(self, into: Buffers, *, timeout: float | None = None) -> Operation[Receipt]:
        """Receives the message, once."""
        return Operation(self._hub, self._native.receive(into, timeout), receipt_of)

    def discard(self) -> None:
        """Drops the message. Its send succeeds."""
        self._native.discard()


class Receiver:
    """Matches messages that were sent with `post`: on an endpoint that peer's, on a runtime any."""

    __slots__ = ("_hub", "_source")
    _hub: Hub
    _source: _core.Endpoint | None

    def receive(
        self,
        into: Buffers,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
        allow_truncation: bool = False,
    ) -> Operation[Receipt]:
        """Takes the next message straight into a writable buffer.

        With `tag`, it takes a message whose tag is equal in all the bits that are not set in
        `ignore`. Without, it takes an untagged message. One that does not fit raises `Truncated`.
        """
        hub = self._hub
        started = _core.receive(
            hub.native, self._source, into, tag, ignore, timeout, allow_truncation
        )
        return Operation(hub, started, receipt_of)

    def probe(self, *, tag: int | None = None, ignore: int = 0) -> Receipt | None:
        """Describes the message that `receive` would get now, and leaves it there."""
        raw = _core.probe(self._hub.native, self._source, tag, ignore)
        return None if raw is None else receipt_of(self._hub, raw)

    def claim(self, *, tag: int | None = None, ignore: int = 0) -> ClaimedMessage | None:
        """As `probe`, and takes the message out of matching."""
        native = _core.claim(self._hub.native, self._source, tag, ignore)
        return None if native is None else ClaimedMessage(self._hub, native)


class Endpoint(Receiver, Closing):
    """One end of a session with a peer. Messages arrive once and in order, whatever the links do.

    Any thread may use it, and objects that name the same endpoint are equal. Each operation starts
    at once. Its `timeout` is in seconds; without one it lasts as long as the session. With
    `fail_fast` it raises `NotSent` in place of waiting for a link.

    Leave an operation's buffer alone until the operation has ended. weft keeps it alive.
    """

    __slots__ = ("_native",)

    def __init__(self, hub: Hub, native: _core.Endpoint) -> None:
        self._hub = hub
        self._native = self._source = native

    def send(
        self,
        id: int,
        data: Buffers = b"",
        *,
        timeout: float | None = None,
        confirm: bool = True,
        fail_fast: bool = False,
        reset_on_gap: bool = False,
    ) -> Operation[None]:
        """Sends a message to the peer's `on_message` handler for `id`, from 0 to 65535.

        It succeeds when the peer's runtime has the message, or without `confirm`, as soon as the
        buffer is free. With `reset_on_gap`, giving the message up ends the session.
        """
        started = self._native.send(id, data, timeout, confirm, fail_fast, reset_on_gap)
        return Operation(self._hub, started)

    def call(
        self,
        id: int,
        data: Buffers = b"",
        *,
        timeout: float | None = None,
        fail_fast: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> Operation[memoryview]:
        """Asks the peer's `on_call` handler for `id`, and gives its reply."""
        return Operation(self._hub, self._native.call(id, data, timeout, fail_fast, metadata))

    def post(
        self,
        data: Buffers,
        *,
        tag: int | None = None,
        remote_data: int | None = None,
        timeout: float | None = None,
        confirm: bool = True,
        fail_fast: bool = False,
    ) -> Operation[None]:
        """Sends a message of any size to the peer's `receive`, with or without a 64-bit tag."""
        started = self._native.post(data, tag, remote_data, timeout, confirm, fail_fast)
        return Operation(self._hub, started)

    def lend(
        self,
        id: int,
        region: Region,
        offset: int = 0,
        length: int | None = None,
        *,
        timeout: float | None = None,
    ) -> Operation[None]:
        """As `send`, from an allocated region that a peer on this host reads in place.

        It ends when the peer has let go of the message. Until then, write nothing to those bytes.
        """
        return Operation(
            self._hub,
            self._native.lend(
                id, require(region, Region, "region")._native, offset, length, timeout
            ),
        )

    def put(
        self,
        data: Buffers,
        region: Descriptor,
        offset: int = 0,
        *,
        timeout: float | None = None,
        fence: bool = False,
    ) -> Operation[None]:
        """Writes to the peer's region. With `fence`, it waits for earlier puts and gets."""
        return Operation(
            self._hub, self._native.put(data, native_of(region), offset, timeout, fence)
        )

    def get(
        self,
        into: Buffers,
        region: Descriptor,
        offset: int = 0,
        *,
        timeout: float | None = None,
        fence: bool = False,
    ) -> Operation[None]:
        """Fills a writable buffer from the peer's region."""
        return Operation(
            self._hub, self._native.get(into, native_of(region), offset, timeout, fence)
        )

    def atomic(
        self,
        op: AtomicOp,
        region: Descriptor,
        offset: int,
        value: int,
        *,
        word: Word = "uint64",
        timeout: float | None = None,
    ) -> Operation[int]:
        """Changes an aligned word of the peer's region exactly once, and gives what it was."""
        if op not in _ATOMIC_OPS:
            raise make_error("invalid_argument", f"op must be one of {', '.join(_ATOMIC_OPS)}")
        return self._apply(word, _ATOMIC_OPS[op], native_of(region), offset, value, None, timeout)

    def compare_swap(
        self,
        region: Descriptor,
        offset: int,
        expected: int,
        desired: int,
        *,
        word: Word = "uint64",
        timeout: float | None = None,
    ) -> Operation[int]:
        """Sets a word to `desired` if it is `expected`, and gives what it was."""
        if expected is None:
            raise TypeError("expected must be an integer, not None")
        return self._apply(word, 0, native_of(region), offset, desired, expected, timeout)

    def run(
        self,
        transfer: Transfer,
        *,
        notify: int | None = None,
        notification: Buffer = b"",
        timeout: float | None = None,
        fence: bool = False,
    ) -> Operation[None]:
        """Runs a prepared transfer, as one operation.

        With `notify`, the peer's `on_message` handler for that id then gets `notification`, which
        is shorter than 64 KiB. After a failure the peer gets nothing.
        """
        started = self._native.run(
            require(transfer, Transfer, "transfer")._native, notify, notification, timeout, fence
        )
        return Operation(self._hub, started)

    def flush(self, *, timeout: float | None = None) -> Operation[None]:
        """Ends when all earlier operations have, except receives."""
        return Operation(self._hub, self._native.flush(timeout))

    def close(self, *, timeout: float | None = None) -> Operation[None]:
        """Refuses new work, and delivers what both sides have sent.

        After `timeout`, by default `close_timeout`, it ends without the peer. It never fails: the
        operations that were cut short do.
        """
        return Operation(self._hub, self._native.close(timeout), cancellable=False)

    def info(self) -> EndpointInfo:
        """Gives a snapshot."""
        return EndpointInfo(**self._native.info())

    def acknowledge_reset(self) -> None:
        """Accepts new work again after a "reset" event."""
        self._native.acknowledge_reset()

    def pause_delivery(self) -> None:
        """Holds back the peer's further operations. What waits for a handler already still runs."""
        self._native.pause_delivery()

    def resume_delivery(self) -> None:
        """Undoes `pause_delivery`."""
        self._native.resume_delivery()

    def drop_link(self) -> None:
        """Gives up the link as if it had broken. The session resumes on a new one."""
        self._native.drop_link()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Endpoint) and self._native.equals(other._native)

    def __hash__(self) -> int:
        return self._native.hash()

    def __repr__(self) -> str:
        if self._hub.native.inherited():
            return "<weft.Endpoint of the parent process>"
        info = self.info()
        return f"<weft.Endpoint {info.peer_address!r}, {info.status}, on {info.transport}>"

    def _apply(self, word: Word, *arguments: object) -> Operation[int]:
        if word not in _ATOMICS:
            raise make_error("invalid_argument", f"word must be one of {', '.join(_ATOMICS)}")
        return Operation(self._hub, _ATOMICS[word](self._native, *arguments))
