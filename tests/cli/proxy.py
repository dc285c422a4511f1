"""A TCP proxy on loopback that breaks its connections, at given offsets or when told to."""

import queue
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass
class _Side:
    """One socket of a proxied connection."""

    other: socket.socket
    is_client: bool
    unsent: bytes = b""
    ended: bool = False


class CuttingProxy:
    """Resets both sides of a connection when the bytes from all clients reach each of `offsets`."""

    def __init__(self, target: str, offsets: Iterable[int] = ()) -> None:
        self._target = ("127.0.0.1", int(target.removeprefix("127.0.0.1:")))
        self._offsets = sorted(offsets, reverse=True)
        self._position = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sides: dict[socket.socket, _Side] = {}
        self._orders: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._bell, self._ringer = socket.socketpair()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections = 0
        self.resets = 0
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> "CuttingProxy":
        return self

    def __exit__(self, *_: object) -> None:
        self._orders.put(None)
        self._ringer.send(b"!")
        self._thread.join()
        for each in (*self._sides, self._listener, self._bell, self._ringer):
            each.close()

    def reset_now(self) -> None:
        """Returns once every connection is reset."""
        self._for_each_client(self._reset)

    def inject(self, data: bytes) -> None:
        """Sends `data` to the target as if each client had."""

        def append(client: socket.socket) -> None:
            self._sides[self._sides[client].other].unsent += data

        self._for_each_client(append)

    def _for_each_client(self, action: Callable[[socket.socket], None]) -> None:
        done = threading.Event()

        def order() -> None:
            for client in [each for each, side in self._sides.items() if side.is_client]:
                action(client)
            done.set()

        self._orders.put(order)
        self._ringer.send(b"!")
        if not done.wait(10):
            raise TimeoutError("the proxy's thread has died")

    def _serve(self) -> None:
        sides = self._sides
        while True:
            sources = [
                s for s, side in sides.items() if not (side.ended or sides[side.other].unsent)
            ]
            sinks = [s for s, side in sides.items() if side.unsent]
            readable, writable, _ = select.select([*sources, self._listener, self._bell], sinks, [])
            for step, ready in ((self._flush, writable), (self._forward, readable)):
                for each in ready:
                    try:
                        if each in sides:
                            step(each)
                    except BlockingIOError:
                        pass
                    except OSError:
                        self._abort(each)
            if self._listener in readable:
                self._accept()
            if self._bell in readable:
                self._bell.recv(1)
                if (order := self._orders.get()) is None:
                    return
                order()

    def _accept(self) -> None:
        client, _ = self._listener.accept()
        try:
            server = socket.create_connection(self._target)
        except OSError:
            client.close()
            return
        for each in (client, server):
            each.setblocking(False)
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sides[client] = _Side(server, is_client=True)
        self._sides[server] = _Side(client, is_client=False)
        self.connections += 1

    def _forward(self, source: socket.socket) -> None:
        side = self._sides[source]
        size = 1 << 18
        cutting = side.is_client and bool(self._offsets)
        if cutting:
            size = min(size, self._offsets[-1] - self._position)
        data = source.recv(size)
        if not data:
            side.ended = True
            side.other.shutdown(socket.SHUT_WR)
            return
        self._sides[side.other].unsent += data
        self._position += len(data) if side.is_client else 0
        try:
            self._flush(side.other)
        finally:
            if cutting and self._position == self._offsets[-1]:
                self._offsets.pop()
                self._reset(source)

    def _flush(self, sink: socket.socket) -> None:
        side = self._sides[sink]
        side.unsent = side.unsent[sink.send(side.unsent) :]

    def _reset(self, client: socket.socket) -> None:
        self._abort(client)
        self.resets += 1

    def _abort(self, one: socket.socket) -> None:
        if one in self._sides:
            for each in (one, self._sides[one].other):
                del self._sides[each]
                # With no time to linger, closing sends a reset.
                each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                each.close()
