"""Dask's interface to a channel."""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from typing import Any

import dask
import distributed.comm.core
from dask.utils import parse_bytes
from distributed.comm.core import CommClosedError
from distributed.comm.utils import from_frames, to_frames
from distributed.utils import ensure_memoryview

from weft.dask._channel import Channel

PREFIX = "weft://"


def _abort_on(loop: asyncio.AbstractEventLoop, channel: Channel) -> None:
    """The garbage collector runs in any thread, and in the middle of anything."""
    with contextlib.suppress(RuntimeError):  # The loop is closed.
        loop.call_soon_threadsafe(channel.abort)


class Comm(distributed.comm.core.Comm):
    """A connection as Dask sees it. It is one weft session, however many links that takes."""

    def __init__(self, channel: Channel, local: str, peer: str, deserialize: bool) -> None:
        super().__init__(deserialize=deserialize)
        self._channel = channel
        self._local_addr = PREFIX + local  # Dask's connect() reads these two.
        self._peer_addr = PREFIX + peer
        self._shard_bytes = parse_bytes(dask.config.get("distributed.comm.shard"))
        self._finalizer = weakref.finalize(self, _abort_on, asyncio.get_running_loop(), channel)
        self._finalizer.atexit = False

    @property
    def local_address(self) -> str:
        return self._local_addr

    @property
    def peer_address(self) -> str:
        return self._peer_addr

    @property
    def extra_info(self) -> dict[str, object]:
        """What carries the comm now, and how many links it has outlived."""
        info = self._channel.endpoint.info()
        return {
            "transport": info.transport,
            "reconnects": info.reconnects,
            "encrypted": info.encrypted,
        }

    async def read(self, deserializers: Any = None) -> Any:
        try:
            frames = await self._channel.read()
        except CommClosedError as failure:
            self.abort()
            raise CommClosedError(f"in {self!r}: {failure}") from failure.__cause__
        except BaseException:  # As on TCP, a read that is cancelled ends the comm.
            self.abort()
            raise
        try:
            return await from_frames(
                frames,
                deserialize=self.deserialize,
                deserializers=deserializers,
                allow_offload=self.allow_offload,
            )
        except EOFError as failure:
            self.abort()
            raise CommClosedError(f"in {self!r}: a message is cut short") from failure

    async def write(self, msg: Any, serializers: Any = None, on_error: str = "message") -> int:
        frames = await to_frames(
            msg,
            allow_offload=self.allow_offload,
            serializers=serializers,
            on_error=on_error,
            context={
                "sender": self.local_info,
                "recipient": self.remote_info,
                **self.handshake_options,
            },
            frame_split_size=self._shard_bytes,
        )
        try:
            return self._channel.write([ensure_memoryview(frame) for frame in frames])
        except CommClosedError as failure:
            raise CommClosedError(f"in {self!r}: {failure}") from failure.__cause__

    async def close(self) -> None:
        self._finalizer.detach()
        await self._channel.close()

    def abort(self) -> None:
        self._finalizer.detach()
        self._channel.abort()

    def closed(self) -> bool:
        return self._channel.is_closed()
