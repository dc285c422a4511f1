"""Memory that peers can read and write."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

from weft import _core
from weft._buffers import Buffer, Ranges, flatten
from weft._errors import require
from weft._loops import Hub
from weft._operation import Closing, Operation

if TYPE_CHECKING:
    from weft._endpoint import Endpoint


class Access(enum.Flag):
    """What may be done with a region or through a grant."""

    LOCAL = 1
    """weft may write to it for this side's own receives and gets."""
    REMOTE_READ = 2
    REMOTE_WRITE = 4
    ATOMIC = 8
    ALL = 15


def bits_of(access: Access) -> int:
    return require(access, Access, "access").value


class Descriptor:
    """Names a region or a grant to a peer.

    `bytes(descriptor)` gives 48 bytes to send, and `Descriptor(those_bytes)` reads them. C and C++
    use the same bytes. It can be pickled too.
    """

    __slots__ = ("_native",)

    def __init__(self, packed: Buffer) -> None:
        self._native = _core.Descriptor(packed)

    @property
    def length(self) -> int:
        """Of the region or the grant, in bytes."""
        return self._native.length()

    @property
    def access(self) -> Access:
        """What the holder may do."""
        return Access(self._native.access() & Access.ALL.value)

    def __bytes__(self) -> bytes:
        return self._native.pack()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and bytes(self) == bytes(other)

    def __hash__(self) -> int:
        return hash(bytes(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Descriptor, (bytes(self),)

    def __repr__(self) -> str:
        return f"<weft.Descriptor of {self.length} bytes, {self.access}>"


def native_of(region: Descriptor) -> _core.Descriptor:
    return require(region, Descriptor, "region")._native


class Grant(Closing):
    """One endpoint's right to ranges of a region. Dropping it revokes it too."""

    __slots__ = ("_hub", "_native", "descriptor")

    def __init__(self, hub: Hub, native: _core.Grant) -> None:
        self._hub = hub
        self._native = native
        self.descriptor = Descriptor(native.descriptor().pack())
        """For the holder, which sees the ranges end to end, as a region of their own."""

    def close(self) -> Operation[None]:
        """Revokes the grant. Once that has ended, the holder neither reads nor writes."""
        return Operation(self._hub, self._native.revoke(), cancellable=False)


class Region(Closing):
    """Memory that peers can access, from `register` or `allocate`. Keep it while they do."""

    __slots__ = ("_hub", "_native", "descriptor")

    def __init__(self, hub: Hub, native: _core.Region) -> None:
        self._hub = hub
        self._native = native
        self.descriptor = Descriptor(native.descriptor().pack())
        """For peers."""

    @property
    def data(self) -> memoryview:
        """The bytes, as for `numpy.frombuffer`. The view outlasts the region."""
        return self._native.data()

    def grant(
        self,
        holder: Endpoint,
        ranges: Ranges,
        access: Access,
        *,
        expires_after: float | None = None,
    ) -> Grant:
        """Lets one peer at some ranges, each an offset and a length.

        The region itself need not give `access` to all. After `expires_after` seconds the grant
        revokes itself; still close it before using the memory for something else.
        """
        from weft._endpoint import Endpoint  # That module imports this one.

        require(holder, Endpoint, "holder")
        rows = flatten(ranges, ("offset", "length"))
        return Grant(
            self._hub, self._native.grant(holder._native, rows, bits_of(access), expires_after)
        )

    def close(self) -> Operation[None]:
        """Revokes the region. Once that has ended, no peer reads or writes the memory."""
        return Operation(self._hub, self._native.close(), cancellable=False)


class Transfer:
    """A put or a get of many ranges, which `Endpoint.run` runs any number of times."""

    __slots__ = ("_native",)

    def __init__(self, native: _core.Transfer) -> None:
        self._native = native

    @property
    def size(self) -> int:
        """Of all ranges together, in bytes."""
        return self._native.size()
