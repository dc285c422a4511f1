"""A node: with a thread for its handlers, or with an event loop."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import inspect
import multiprocessing
import multiprocessing.util
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from weft import _core
from weft._buffers import Buffer, Buffers, Ranges, flatten
from weft._config import Config, Setting
from weft._dispatch import Dispatcher, LoopDispatcher, logger
from weft._endpoint import Endpoint, Receiver
from weft._errors import Closed, TimedOut, require
from weft._incoming import Event, Message, Request
from weft._loops import Hub
from weft._memory import Access, Descriptor, Region, Transfer, bits_of, native_of
from weft._operation import Operation

_Self = TypeVar("_Self")
_TRANSFER_COLUMNS = ("the local offset", "the remote offset", "the length")


class Sample(NamedTuple):
    """One Prometheus series."""

    name: str
    labels: dict[str, str]
    value: float


class BaseRuntime(Receiver):
    """What `Runtime` and `AsyncRuntime` have in common. Any thread may use it."""

    _dispatcher: Dispatcher

    def __init__(self, config: Config | None, options: dict[str, Setting]) -> None:
        config = Config() if config is None else require(config, Config, "config")
        self._hub = Hub(_core.Runtime(config._with(options)))
        self._source = None
        _close_at_exit(self)

    def on_message(self, id: int, handler: Callable[[Message], object] | None) -> None:
        """Sets, replaces or with None removes the handler for the messages with that id."""
        if handler is not None:
            self._dispatcher.on_message[id] = self._checked(handler)
        self._hub.native.on_message(id, handler is not None)

    def on_call(
        self,
        id: int,
        handler: Callable[[Request], Buffers | None | Awaitable[Buffers | None]] | None,
    ) -> None:
        """The same for calls, which have ids apart from messages.

        What the handler returns is the reply. With None, it answers through the `Request`, now or
        later. If it raises, that is logged, and the caller gets a `RemoteError` with the text.
        """
        if handler is not None:
            self._dispatcher.on_call[id] = self._checked(handler)
        self._hub.native.on_call(id, handler is not None)

    def on_event(self, handler: Callable[[Event], object] | None) -> None:
        """The same for the changes of all endpoints."""
        if handler is not None:
            self._dispatcher.on_event = self._checked(handler)
        self._hub.native.on_event(handler is not None)

    def listen(self, address: str) -> str:
        """Accepts peers at "host:port", and gives the address. Port 0 picks a free one.

        Set the handlers first. Beyond loopback it needs a key, or `allow_unauthenticated`.
        """
        return self._hub.native.listen(require(address, str, "address"))

    def stop_listening(self, address: str) -> None:
        """Frees an address that `listen` gave. Its sessions go on, but cannot get a new link."""
        self._hub.native.stop_listening(require(address, str, "address"))

    def connect(
        self,
        address: str,
        *,
        channel: str = "",
        peer_name: str = "",
        shard: int | None = None,
        continue_after_reset: bool = False,
        link_timeout: float | None = None,
        session_timeout: float | None = None,
        trust_refused_redial: bool | None = None,
    ) -> Endpoint:
        """Gives an endpoint that is usable at once, and dials until the peer answers.

        Two nodes that dial each other on one `channel` share a session. With `peer_name`, only a
        peer of that name will do. The last three stand in for the runtime's options.
        """
        for name, text in (("address", address), ("channel", channel), ("peer_name", peer_name)):
            require(text, str, name)
        native = self._hub.native.connect(
            address,
            channel,
            peer_name,
            shard,
            continue_after_reset,
            link_timeout,
            session_timeout,
            trust_refused_redial,
        )
        return Endpoint(self._hub, native)

    def register(self, memory: Buffer, access: Access, *, key: int | None = None) -> Region:
        """Opens a buffer to peers, and keeps it alive until the region has closed.

        It has to be writable for any access but `Access.REMOTE_READ`. `key` is for scalable keys.
        """
        return Region(
            self._hub, _core.register_region(self._hub.native, memory, bits_of(access), key)
        )

    def allocate(self, size: int, access: Access, *, key: int | None = None) -> Region:
        """Makes a region of zeroed shared memory, which a peer on this host can read in place."""
        return Region(
            self._hub, _core.allocate_region(self._hub.native, size, bits_of(access), key)
        )

    def prepare_put(
        self, data: Buffer, region: Descriptor | Sequence[Descriptor], ranges: Ranges
    ) -> Transfer:
        """Prepares a put of up to 1,500,000 ranges of `data`, for `Endpoint.run`.

        A row of `ranges` is the local offset, the remote offset and the length, in bytes. With a
        list of descriptors, a fourth number is the index of the row's.
        """
        return self._prepare(True, data, region, ranges)

    def prepare_get(
        self, into: Buffer, region: Descriptor | Sequence[Descriptor], ranges: Ranges
    ) -> Transfer:
        """As `prepare_put`, for a get into a writable buffer."""
        return self._prepare(False, into, region, ranges)

    def leave_large_messages_at_sender(self, wanted: bool = True) -> None:
        """Has a large post that finds no receive wait at its sender, which saves a copy."""
        _core.leave_large_messages_at_sender(self._hub.native, wanted)

    def reload_credentials(self) -> None:
        """Reads the key file or the certificate again. Sessions go on."""
        self._hub.native.reload_credentials()

    def metrics(self) -> list[Sample]:
        """Gives what `/metrics` would show."""
        return [Sample(*each) for each in self._hub.native.metrics()]

    def _checked(self, handler: Callable[..., object]) -> Callable[..., object]:
        if not callable(handler):
            raise TypeError(f"a handler must be callable, and {type(handler).__name__} is not")
        return handler

    def _prepare(
        self, is_put: bool, local: Buffer, region: Descriptor | Sequence[Descriptor], ranges: Ranges
    ) -> Transfer:
        columns: tuple[str, ...] = _TRANSFER_COLUMNS
        if isinstance(region, Descriptor):
            region = [region]
        else:
            columns += ("the index of a descriptor",)
        regions = [native_of(each) for each in region]
        rows = flatten(ranges, columns)
        return Transfer(
            _core.Transfer(self._hub.native, is_put, local, regions, rows, len(columns))
        )

    def _drain(self, timeout: float | None) -> Operation[None]:
        return Operation(self._hub, self._hub.native.drain(timeout), cancellable=False)

    def _stop(self) -> None:
        self._hub.stop()
        _open.discard(self)

    def _stop_at_exit(self) -> None:
        self._stop()


class Runtime(BaseRuntime):
    """A node whose handlers run, one at a time, on a thread of its own.

    The options are those of `Config`, and override it. The runtime lasts until it is closed, by
    `close()` or `with`, or until the interpreter exits.
    """

    def __init__(self, config: Config | None = None, **options: Setting) -> None:
        self._thread: threading.Thread | None = None
        super().__init__(config, options)
        self._dispatcher = Dispatcher(self._hub)
        try:
            thread = threading.Thread(target=self._serve, name="weft-handlers", daemon=True)
            thread.start()
        except BaseException:
            self._stop()
            raise
        self._thread = thread

    def close(self, *, timeout: float | None = None) -> None:
        """Closes every endpoint in order, and lets the handlers finish what has arrived.

        After `timeout` seconds, by default `close_timeout`, it no longer waits for peers.
        """
        self._close(timeout, patience=None)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _checked(self, handler: Callable[..., object]) -> Callable[..., object]:
        if inspect.iscoroutinefunction(handler):
            raise TypeError("a handler that is a coroutine needs a weft.AsyncRuntime")
        return super()._checked(handler)

    def _serve(self) -> None:
        reader = self._hub.native.home()
        take, handle = reader.take, self._dispatcher.handle
        while reader.wait():
            while (item := take()) is not None:
                assert not isinstance(item, int)
                with contextlib.suppress(SystemExit, KeyboardInterrupt, asyncio.CancelledError):
                    handle(item)  # It has logged them, and no handler is to end this thread.

    def _close(self, timeout: float | None, patience: float | None) -> None:
        if self._hub.native.inherited():
            return
        draining = self._drain(timeout)
        try:
            with contextlib.suppress(Closed, TimedOut):
                draining.wait()
        finally:
            self._stop()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(patience)
            if self._thread.is_alive():
                logger.warning("the interpreter is exiting while a handler is still running")

    def _stop_at_exit(self) -> None:
        self._close(None, patience=self._hub.native.close_timeout())


class AsyncRuntime(BaseRuntime):
    """A node whose handlers run on the event loop that it is made in. They may be coroutines.

    The options are those of `Config`, and override it. The runtime lasts until it is closed, by
    `await close()` or `async with`, or until the interpreter exits.
    """

    _dispatcher: LoopDispatcher

    def __init__(self, config: Config | None = None, **options: Setting) -> None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise RuntimeError(
                "make a weft.AsyncRuntime in a coroutine, or use weft.Runtime"
            ) from None
        super().__init__(config, options)
        self._dispatcher = LoopDispatcher(self._hub)
        self._pump = self._hub.make_home(loop, self._dispatcher.handle)

    async def close(self, *, timeout: float | None = None) -> None:
        """Closes every endpoint in order, and lets the handlers finish what has arrived.

        After `timeout` seconds, by default `close_timeout`, it no longer waits for peers. The
        handlers of calls that are then still running are cancelled, and so are the others if none
        of them ends for `close_timeout`.
        """
        if self._hub.native.inherited():
            return
        draining = self._drain(timeout)
        try:
            with contextlib.suppress(Closed, TimedOut):
                await draining
        finally:
            self._stop()
        while self._pump.take_items():
            pass
        await self._dispatcher.finish(self._hub.native.close_timeout())

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


_open: set[BaseRuntime] = set()
_finalized: set[int] = set()  # The process, once it has asked multiprocessing to tell of its end.


def _stop_all() -> None:
    for runtime in list(_open):
        runtime._stop_at_exit()


def _stop_after_other_threads() -> None:
    """multiprocessing calls this before it waits for the child's threads, which may need them."""

    def stop() -> None:
        me = threading.current_thread()
        while others := [
            each
            for each in threading.enumerate()
            if each is not me and not each.daemon and each.is_alive()
        ]:
            others[0].join()
        _stop_all()

    threading.Thread(target=stop, name="weft-exit").start()


def _close_at_exit(runtime: BaseRuntime) -> None:
    if multiprocessing.parent_process() is not None and os.getpid() not in _finalized:
        _finalized.add(os.getpid())
        # A child that multiprocessing has forked ends without running atexit's functions.
        multiprocessing.util.Finalize(None, _stop_after_other_threads, exitpriority=0)
    _open.add(runtime)


atexit.register(_stop_all)
os.register_at_fork(after_in_child=_open.clear)
