"""Runs the host's handlers, in each endpoint's order."""

from __future__ import annotations

import asyncio
import collections
import logging
from collections.abc import Callable, Coroutine
from types import CoroutineType
from typing import Any, Union

from weft import _core
from weft._endpoint import Endpoint
from weft._incoming import Event, Message, Request
from weft._loops import Hub, Item

logger = logging.getLogger("weft")

_Delivery = Union[_core.Message, _core.Request, _core.Event]

_LEVELS = {0: logging.DEBUG, 10: logging.INFO, 20: logging.WARNING}


def _log(record: _core.LogRecord) -> None:
    level, text, dropped = record.fields()
    more = f" (and {dropped} earlier records were left out)" if dropped else ""
    logger.log(_LEVELS.get(level, logging.ERROR), "%s%s", text, more)


class Dispatcher:
    """Calls a handler for each item, and answers for the handler if it raises.

    A message or a request counts against the receive budget until its handler has ended, so slow
    handlers slow their senders down, and what a handler keeps does not.
    """

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        # A handler that is removed stays here, for what had arrived before.
        self.on_message: dict[int, Callable[[Message], object]] = {}
        self.on_call: dict[int, Callable[[Request], object]] = {}
        self.on_event: Callable[[Event], object] | None = None

    def handle(self, item: Item) -> None:
        if isinstance(item, _core.LogRecord):
            _log(item)
        else:
            self._deliver(item)

    def _deliver(self, item: _Delivery) -> None:
        try:
            outcome = self._call_handler(item)
            if type(outcome) is CoroutineType:
                self._go_on(item, outcome)
                return
            self._succeed(item, outcome)
        except Exception as failure:
            self._fail(item, failure)
        except BaseException as failure:
            self._fail(item, failure)
            raise

    def _call_handler(self, item: _Delivery) -> object:
        if isinstance(item, _core.Request):
            return self.on_call[item.id()](Request(self._hub, item))
        if isinstance(item, _core.Message):
            return self.on_message[item.id()](Message(self._hub, item))
        kind, peer, cause, pause, unconfirmed, id = item.fields()
        assert self.on_event is not None
        return self.on_event(Event(kind, Endpoint(self._hub, peer), cause, pause, unconfirmed, id))

    def _go_on(self, item: _Delivery, handler: Coroutine[Any, Any, object]) -> None:
        handler.close()
        raise TypeError("a handler that is a coroutine needs a weft.AsyncRuntime")

    @staticmethod
    def _succeed(item: _Delivery, outcome: object) -> None:
        if isinstance(item, _core.Request) and outcome is not None:
            item.reply(outcome)
        if not isinstance(item, _core.Event):
            item.release_from_budget()

    @staticmethod
    def _fail(item: _Delivery, failure: BaseException) -> None:
        if isinstance(item, _core.Event):
            logger.error("the handler for events raised", exc_info=failure)
            return
        item.release_from_budget()
        kind = "call" if isinstance(item, _core.Request) else "message"
        if isinstance(item, _core.Request) and not item.answered():
            text = f"{type(failure).__name__}: {failure}"
            item.fail(text.encode(errors="backslashreplace"), 0)
        if not isinstance(failure, asyncio.CancelledError):
            logger.error("the handler for %s %d raised", kind, item.id(), exc_info=failure)


class LoopDispatcher(Dispatcher):
    """The same on an event loop, where a handler may be a coroutine.

    The coroutines of calls run side by side. That of a message or an event holds back all that
    comes later from the same endpoint.
    """

    def __init__(self, hub: Hub) -> None:
        super().__init__(hub)
        self._held_back: dict[Endpoint, collections.deque[_Delivery]] = {}
        self._tasks: dict[asyncio.Task[None], bool] = {}  # Whether each is a call's.

    def handle(self, item: Item) -> None:
        if self._held_back and not isinstance(item, _core.LogRecord):
            line = self._held_back.get(Endpoint(self._hub, item.endpoint()))
            if line is not None:
                line.append(item)
                return
        super().handle(item)

    async def finish(self, patience: float) -> None:
        """For when the runtime has stopped, and no reply would arrive any more."""
        stuck = False
        while others := self._tasks.keys() - {asyncio.current_task()}:
            await asyncio.sleep(0)  # A task that is cancelled before it starts leaks its handler.
            for task in others:
                if stuck or self._tasks.get(task):
                    task.cancel()
            ended, _ = await asyncio.wait(
                others, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            stuck = not ended

    def _go_on(self, item: _Delivery, handler: Coroutine[Any, Any, object]) -> None:
        peer = None
        if not isinstance(item, _core.Request):
            peer = Endpoint(self._hub, item.endpoint())
            self._held_back.setdefault(peer, collections.deque())
        task = asyncio.create_task(self._finish(item, handler, peer))
        self._tasks[task] = peer is None
        task.add_done_callback(self._tasks.pop)

    async def _finish(
        self, item: _Delivery, handler: Coroutine[Any, Any, object], peer: Endpoint | None
    ) -> None:
        try:
            self._succeed(item, await handler)
        except GeneratorExit:  # The loop was closed under it.
            raise
        except BaseException as failure:
            self._fail(item, failure)
            task = asyncio.current_task()
            if peer is not None and task is not None and task.cancelling():
                left = len(self._held_back.pop(peer))
                logger.error(
                    "a handler was cancelled, and %d later items of its peer are dropped", left
                )
                raise
            if not isinstance(failure, (Exception, asyncio.CancelledError)):
                raise
        if peer is not None:
            self._release(peer)

    def _release(self, peer: Endpoint) -> None:
        """Delivers what was held back, up to the next handler that holds the rest back again."""
        line = self._held_back.pop(peer)
        while line and peer not in self._held_back:
            self._deliver(line.popleft())
        if line:
            self._held_back[peer] = line
