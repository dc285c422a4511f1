"""Memory for large frames.

The kernel takes longer to clear fresh pages than weft takes to fill them. A worker mostly receives
chunks of one size and soon lets go of them, so their memory is used again while chunks keep coming.
"""

from __future__ import annotations

import asyncio
import collections
import weakref

from distributed.comm.tcp import host_array
from distributed.system import MEMORY_LIMIT

from weft import _core

_LEAST_BYTES = 4 << 20  # The C library recycles smaller blocks itself.
_MAX_SPARE_BYTES = MEMORY_LIMIT // 32
_KEEP_SECONDS = 1.0


class Recycler:
    """Holds nothing from a second after its last large buffer. For one event loop."""

    def __init__(self) -> None:
        self._spare: collections.deque[memoryview] = collections.deque()
        self._expiry: asyncio.TimerHandle | None = None

    def take(self, size: int) -> memoryview:
        """Gives writable memory, with any contents."""
        if size < _LEAST_BYTES:
            fresh: memoryview = host_array(size)
            return fresh
        if self._expiry is not None:
            self._expiry.cancel()
        self._expiry = asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._expire)
        memory = self._take_spare(size) or host_array(size)
        # Every view and array that is made from this one keeps its exporter alive.
        view = _core.export_again(memory)
        weakref.finalize(view.obj, self._give_back, memory).atexit = False
        return view

    def _take_spare(self, size: int) -> memoryview | None:
        # What does not fit is freed, to make way for the fresh memory.
        while self._spare:
            if (memory := self._spare.pop()).nbytes == size:
                return memory
        return None

    def _give_back(self, memory: memoryview) -> None:
        """In whichever thread drops the last view."""
        held = sum(each.nbytes for each in self._spare.copy())
        if self._expiry is not None and held + memory.nbytes <= _MAX_SPARE_BYTES:
            self._spare.append(memory)

    def _expire(self) -> None:
        self._expiry = None
        self._spare.clear()
