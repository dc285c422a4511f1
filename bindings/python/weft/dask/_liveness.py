"""Tells a dead process on another host from a broken link.

Both end a link in the same way. But nothing listens at a dead process's port, so its host refuses
connections there. A peer in this network namespace needs none of this: weft knows when it is gone.
"""

from __future__ import annotations

import asyncio
import contextlib
import time

_PAUSE_SECONDS = 0.1  # Most links are back within the first.
_LONG_PAUSE_SECONDS = 1.0
_REFUSAL_SECONDS = 0.5  # A firewall that is being reloaded can refuse too, for a moment.


async def _is_refused(host: str, port: int) -> bool:
    with contextlib.suppress(OSError, asyncio.TimeoutError):
        try:
            connecting = asyncio.get_running_loop().create_connection(asyncio.Protocol, host, port)
            transport, _ = await asyncio.wait_for(connecting, _LONG_PAUSE_SECONDS)
        except ConnectionRefusedError:
            return True
        transport.abort()
    return False


async def until_gone(host: str, port: int) -> None:
    """Returns once that address has refused every connection for half a second."""
    await asyncio.sleep(_PAUSE_SECONDS)
    refused_since = None
    while True:
        if not await _is_refused(host, port):
            refused_since = None
        elif refused_since is None:
            refused_since = time.monotonic()
        elif time.monotonic() - refused_since >= _REFUSAL_SECONDS:
            return
        await asyncio.sleep(_LONG_PAUSE_SECONDS if refused_since is None else _PAUSE_SECONDS)
