"""An operation that is under way."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator
from types import TracebackType
from typing import Any, TypeVar

from weft import _core
from weft._loops import Hub

T = TypeVar("T")

_SIGNAL_CHECK_SECONDS = 0.05


class Operation(Coroutine[Any, Any, T]):
    """An operation that has started. Block on it with `wait()`, or `await` it.

    Operations start in the order of their calls, so many can be under way at once. One that is
    dropped goes on, and if it fails, that is logged. A failure raises a `weft.Error`.
    """

    __slots__ = ("_hub", "_native", "_convert", "_cancellable", "_steps", "__weakref__")

    def __init__(
        self,
        hub: Hub,
        native: _core.Operation,
        convert: Callable[[Hub, Any], T] | None = None,
        cancellable: bool = True,
    ) -> None:
        self._hub = hub
        self._native = native
        self._convert = convert
        self._cancellable = cancellable
        self._steps: Generator[Any, Any, T] | None = None

    def wait(self) -> T:
        """Blocks until the end, and gives the result. Ctrl-C cancels the operation."""
        native = self._native
        try:
            if not native.wait(_SIGNAL_CHECK_SECONDS):
                has_signals = threading.current_thread() is threading.main_thread()
                while not native.wait(_SIGNAL_CHECK_SECONDS if has_signals else 3600):
                    pass
        except BaseException:
            self._give_up()
            raise
        return self._value()

    def done(self) -> bool:
        """Whether the operation has ended, so that `wait()` would not block."""
        return self._native.done()

    def cancel(self) -> None:
        """Asks weft to give the operation up. It still ends, and may yet succeed."""
        self._native.cancel()

    def detach(self) -> None:
        """Lets the operation go on with nobody waiting for it, and without a log of its failure."""
        self._native.ignore_failure()

    def __await__(self) -> Generator[Any, Any, T]:
        if not self._native.done():
            loop = asyncio.get_running_loop()
            try:
                yield from self._hub.pump(loop).expect(loop, self._native)
            except GeneratorExit:
                self.cancel()
                raise
            except BaseException:
                self._give_up()
                raise
        return self._value()

    def send(self, value: Any, /) -> Any:
        """Part of the coroutine protocol, by which `asyncio.create_task` takes an operation."""
        if self._steps is None:
            self._steps = self.__await__()
        return self._steps.send(value)

    def throw(
        self, kind: Any, value: object = None, traceback: TracebackType | None = None, /
    ) -> Any:
        """Part of the coroutine protocol."""
        if self._steps is None:
            self._give_up()
            self._steps = self.__await__()
        return self._steps.throw(kind if value is None else value)

    def close(self) -> None:
        """Part of the coroutine protocol. It cancels the operation."""
        self.cancel()
        if self._steps is not None:
            self._steps.close()

    def _give_up(self) -> None:
        """Returns when the buffer is the caller's again. That never waits for the peer."""
        self.cancel()
        if self._cancellable and not self._hub.native.inherited():
            while not self._native.wait(_SIGNAL_CHECK_SECONDS):
                pass
            self._native.release_buffers()

    def _value(self) -> T:
        value: T = self._native.value()
        return value if self._convert is None else self._convert(self._hub, value)


class Closing:
    """A resource whose `close()` gives an operation, for which `with` and `async with` wait."""

    __slots__ = ()
    _Self = TypeVar("_Self")

    def close(self) -> Operation[None]:
        raise NotImplementedError

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close().wait()

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
