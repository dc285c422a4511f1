"""Runtimes for the tests, on the transport under test."""

import contextlib
import os
import queue
import time

import weft

TRANSPORT = os.environ.get("WEFT_TEST_TRANSPORT", "shm")
PATIENCE_S = 60
LARGE = 300_000


def eventually(holds):
    """For a state that announces itself to nobody."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.001)
    return found


class Collector(queue.SimpleQueue):
    def __call__(self, item):
        self.put(item)

    def next(self):
        return self.get(timeout=PATIENCE_S)


class Pair(contextlib.ExitStack):
    """A client that is connected to a server. The server answers call 1 with its bytes."""

    def __init__(self, **options):
        super().__init__()
        self.server = self.enter_context(weft.Runtime(transports=[TRANSPORT], **options))
        self.client = self.enter_context(weft.Runtime(transports=[TRANSPORT], **options))
        self.events = Collector()
        self.server.on_event(self.events)
        self.server.on_call(1, lambda request: request.data)
        self.address = self.server.listen("127.0.0.1:0")
        self.peer = self.client.connect(self.address)
        self.back = self.events.next().endpoint
        self.peer.call(1).wait()
        assert self.peer.info().transport == TRANSPORT
