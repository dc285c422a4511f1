"""A stream of Dask's messages on one endpoint, as lists of frames."""

from __future__ import annotations

import asyncio
import collections
import contextlib
from collections.abc import Sequence

from distributed.comm.core import CommClosedError

import weft
from weft.dask import _framing
from weft.dask._recycling import Recycler

# The ids of messages. Releases of weft speak to each other, so their meaning is fixed.
FRAMES = 1
LAYOUT = 2
GOODBYE = 3  # Its sender writes no more, and reads no more.

_MAX_UNREAD_BYTES = 16 << 20
_MESSAGE_OVERHEAD_BYTES = 512
_FLUSH_SECONDS = 1.0
_LINGER_SECONDS = 3600.0  # For a peer that reads slowly. The session of a dead one ends sooner.


class Channel:
    """For its event loop's thread, with one reader and one writer at a time."""

    def __init__(self, endpoint: weft.Endpoint, memory: Recycler) -> None:
        self._memory = memory
        self.endpoint = endpoint
        self._unread: collections.deque[tuple[int, memoryview]] = collections.deque()
        self._unread_bytes = 0
        self._paused = False
        self._reader: asyncio.Future[None] | None = None
        self._landing: weft.Operation[weft.Receipt] | None = None
        self._large_writes: set[asyncio.Task[None]] = set()
        self._ending: str | None = None  # Why nothing more will arrive.
        self._closed_here = False

    def is_closed(self) -> bool:
        return self._ending is not None and not self._unread

    def on_message(self, id: int, data: memoryview) -> None:
        if id == GOODBYE:
            self.end("the peer has closed it")
        elif self._ending is None:
            self._unread.append((id, data))
            self._unread_bytes += data.nbytes + _MESSAGE_OVERHEAD_BYTES
            if self._unread_bytes > _MAX_UNREAD_BYTES and self._landing is None:
                self._paused = True
                self.endpoint.pause_delivery()
            self._wake_reader()

    def end(self, why: str) -> None:
        """The peer has gone. What it sent before can still be read."""
        self._ending = self._ending or why
        self._cancel_writes()
        self._wake_reader()

    async def read(self) -> Sequence[memoryview]:
        while not self._unread:
            if self._ending is not None:
                raise CommClosedError(self._ending)
            self._reader = asyncio.get_running_loop().create_future()
            await self._reader
        id, data = self._unread.popleft()
        self._unread_bytes -= data.nbytes + _MESSAGE_OVERHEAD_BYTES
        if id == LAYOUT or self._unread_bytes < _MAX_UNREAD_BYTES // 2:
            self._resume()
        try:
            frames = _framing.unpack(data) if id == FRAMES else await self._land(data)
        except (weft.Error, ValueError, MemoryError) as failure:
            raise CommClosedError(self._ending or str(failure)) from failure
        return frames

    def write(self, frames: Sequence[memoryview]) -> int:
        """Starts sending, and gives the size. Like Dask's TCP, it does not wait for the reader."""
        if self._ending is not None:
            raise CommClosedError(self._ending)
        size = sum(frame.nbytes for frame in frames)
        try:
            if size < _framing.LARGE_MESSAGE_BYTES:
                self.endpoint.send(FRAMES, _framing.pack(frames), confirm=False).detach()
                return size
            layout, buffers = _framing.lay_out(frames)
            self.endpoint.send(LAYOUT, layout, confirm=False).detach()
            task = asyncio.create_task(self._see_through(self.endpoint.post(buffers)))
        except weft.Error as failure:
            raise CommClosedError(str(failure)) from failure
        self._large_writes.add(task)
        task.add_done_callback(self._large_writes.discard)
        return size

    async def close(self) -> None:
        """Waits until the peer has read the large messages, or has closed too."""
        if self._closed_here:
            return
        self._say_goodbye()
        try:
            if self._large_writes:
                await asyncio.wait(self._large_writes)
            with contextlib.suppress(weft.Error):
                await self.endpoint.flush(timeout=_FLUSH_SECONDS)  # The process may exit next.
        finally:
            self.abort()

    def abort(self, why: str = "it has been closed") -> None:
        self._ending = self._ending or why
        self._say_goodbye()
        self._cancel_writes()
        self.endpoint.close(timeout=_LINGER_SECONDS)

    def _say_goodbye(self) -> None:
        if self._closed_here:
            return
        self._closed_here = True
        self._ending = self._ending or "it has been closed"
        self._unread.clear()
        if self._landing is not None:
            self._landing.cancel()
        self._wake_reader()
        with contextlib.suppress(weft.Error):
            self._resume()
            self.endpoint.send(GOODBYE).detach()

    async def _land(self, layout: memoryview) -> list[memoryview]:
        buffers, frames = _framing.make_room(layout, self._memory.take)
        self._landing = self.endpoint.receive(buffers)
        try:
            receipt = await self._landing
        finally:
            self._landing = None
        if receipt.size != sum(buffer.nbytes for buffer in buffers):
            raise ValueError("a message is shorter than its layout")
        return frames

    async def _see_through(self, post: weft.Operation[None]) -> None:
        try:
            await post
        except weft.Error as failure:
            if self._ending is None:
                self.abort(str(failure))

    def _resume(self) -> None:
        if self._paused:
            self._paused = False
            self.endpoint.resume_delivery()

    def _cancel_writes(self) -> None:
        for task in self._large_writes:
            if not task.get_loop().is_closed():
                # Not before its first step, or the post would go on with nobody to cancel it.
                task.get_loop().call_soon(task.cancel)

    def _wake_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None and not reader.done() and not reader.get_loop().is_closed():
            reader.set_result(None)
