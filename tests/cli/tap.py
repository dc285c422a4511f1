"""A TCP proxy on loopback that records what passes, and may change it."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass
class Flow:
    """One direction of one connection."""

    to_server: bool
    passed: bytearray = field(default_factory=bytearray)


Change = Callable[[Flow, bytearray], None]


class Tap:
    """`change` gets each read before it is passed on, one call at a time."""

    def __init__(self, target: str, change: Change = lambda _flow, _data: None) -> None:
        self._target = ("127.0.0.1", int(target.removeprefix("127.0.0.1:")))
        self._change = change
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._relays: list[threading.Thread] = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.flows: list[Flow] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self) -> "Tap":
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._acceptor.join()
        _hang_up(*self._sockets)
        for relay in self._relays:
            relay.join()
        for each in (self._listener, *self._sockets):
            each.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self._sockets.append(client := self._listener.accept()[0])
                self._sockets.append(server := socket.create_connection(self._target))
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.flows.append(flow := Flow(to_server=source is client))
                    relay = threading.Thread(target=self._relay, args=(source, sink, flow))
                    self._relays.append(relay)
                    relay.start()

    def _relay(self, source: socket.socket, sink: socket.socket, flow: Flow) -> None:
        with suppress(OSError):
            while data := bytearray(source.recv(1 << 16)):
                with self._lock:
                    self._change(flow, data)
                    flow.passed += data
                sink.sendall(data)
        _hang_up(source, sink)


def _hang_up(*ends: socket.socket) -> None:
    for each in ends:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
