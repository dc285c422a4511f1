"""How an asyncio event loop hears from a runtime."""

from __future__ import annotations

import asyncio
import contextvars
import itertools
import weakref
from collections.abc import Callable
from typing import Union

from weft import _core

Item = Union[_core.Message, _core.Request, _core.Event, _core.LogRecord]

_ITEMS_IN_A_PASS = 256  # So that a flood leaves the loop time for its other work.


class Pump:
    """Takes the items of one inbox on one event loop.

    For a moment after any work it turns the shard in each pass of the loop, which spares a reply
    two thread switches. After that the loop sleeps on the inbox's descriptor.
    The loop keeps its pump alive, so a pump has no reference to its loop.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        reader: _core.Reader,
        handle: Callable[[Item], None] | None = None,
    ) -> None:
        self.reader = reader
        self._handle = handle
        self._awaited: dict[int, asyncio.Future[None]] = {}
        self._tokens = itertools.count()
        self._spinning = False
        self._context = contextvars.copy_context()  # Not that of whichever task woke the pump.
        loop.add_reader(reader.fileno(), self._on_readable)

    def expect(
        self, loop: asyncio.AbstractEventLoop, operation: _core.Operation
    ) -> asyncio.Future[None]:
        """A future that is done when the operation is."""
        future, token = loop.create_future(), next(self._tokens)
        if self.reader.notify(operation, token):
            self._awaited[token] = future
            self.wake(loop)
        else:
            future.set_result(None)
        return future

    def wake(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._spinning:
            self._spinning = True
            loop.call_soon(self._spin, loop, context=self._context)

    def take_items(self) -> bool:
        """Gives whether more may be waiting."""
        take = self.reader.take
        for _ in range(_ITEMS_IN_A_PASS):
            item = take()
            if item is None:
                return False
            if isinstance(item, int):
                future = self._awaited.pop(item)
                if not future.done():
                    future.set_result(None)
            elif self._handle is not None:
                self._handle(item)
        return True

    def _spin(self, loop: asyncio.AbstractEventLoop) -> None:
        self._spinning = self.reader.spin()
        if self._spinning:
            try:
                self.take_items()
            finally:  # Last, so that the tasks that were just woken run first.
                loop.call_soon(self._spin, loop, context=self._context)

    def _on_readable(self) -> None:
        loop = asyncio.get_running_loop()
        closed = self.reader.closed()
        if self.take_items() or not closed:
            self.reader.expect_work()
            self.wake(loop)
            return
        loop.remove_reader(self.reader.fileno())
        for future in self._awaited.values():
            if not future.done():
                future.set_result(None)
        self._awaited.clear()


class Hub:
    """What all objects of one runtime share: its native half, and a pump for each event loop."""

    def __init__(self, native: _core.Runtime) -> None:
        self.native = native
        self._pumps: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Pump]
        self._pumps = weakref.WeakKeyDictionary()

    def pump(self, loop: asyncio.AbstractEventLoop) -> Pump:
        pump = self._pumps.get(loop)
        if pump is None:
            pump = self._pumps[loop] = Pump(loop, self.native.new_reader())
        return pump

    def make_home(self, loop: asyncio.AbstractEventLoop, handle: Callable[[Item], None]) -> Pump:
        """Has that loop take the runtime's messages, calls, events and logs too."""
        pump = self._pumps[loop] = Pump(loop, self.native.home(), handle)
        return pump

    def stop(self) -> None:
        if not self.native.inherited():
            self.native.stop()
            for pump in list(self._pumps.values()):
                pump.reader.close()
