"""The runtime of one event loop, which all of the loop's listeners and comms share."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Callable

from distributed.comm.addressing import parse_host_port, unparse_host_port
from distributed.comm.core import CommClosedError, FatalCommClosedError
from distributed.utils import get_ip, get_ipv6

import weft
from weft.dask import _liveness
from weft.dask._channel import FRAMES, GOODBYE, LAYOUT, Channel
from weft.dask._recycling import Recycler

# The first call on each endpoint. The request is an address at which the caller's process listens,
# or empty. The reply is the address that the caller dialled from.
_HELLO = 1

WILDCARDS = ("0.0.0.0", "::")

Address = tuple[str, int]
Acceptor = Callable[[Channel, str, str], None]
"""Gets a new channel, with its local address and the peer's."""


def read_config() -> weft.Config:
    """Dask's own TCP listens anywhere without a key, and `weft://` stands in for it."""
    defaults = weft.Config(
        allow_unauthenticated=True, trust_refused_redial=True, threads="own_threads", spin=0
    )
    return defaults.read_environment()


@dataclasses.dataclass
class _Peer:
    channel: Channel
    listens_at: Address | None
    watch: asyncio.Task[None] | None = None


class Node:
    """For its event loop's thread."""

    _of_loop: dict[asyncio.AbstractEventLoop, Node] = {}

    @classmethod
    def current(cls) -> Node:
        loop = asyncio.get_running_loop()
        if loop not in cls._of_loop:
            # A loop tells nobody when it closes.
            for ended in [each for each in list(cls._of_loop) if each.is_closed()]:
                if (node := cls._of_loop.pop(ended, None)) is not None:
                    node._runtime._stop()
            cls._of_loop[loop] = cls()
        return cls._of_loop[loop]

    def __init__(self) -> None:
        config = read_config()
        self.has_credentials = config._native.has_credentials()
        self._trusts_refusals = config._native.trusts_refused_redial()
        self._acceptors: dict[Address, Acceptor] = {}
        self._memory = Recycler()
        self._peers: dict[weft.Endpoint, _Peer] = {}
        self._runtime = weft.AsyncRuntime(config, trust_refused_redial=False)
        self._runtime.leave_large_messages_at_sender()
        self._runtime.on_call(_HELLO, self._on_hello)
        self._runtime.on_event(self._on_event)
        for id in (FRAMES, LAYOUT, GOODBYE):
            self._runtime.on_message(id, self._on_message)

    def listen(self, where: Address, accept: Acceptor) -> Address:
        bound: Address = parse_host_port(self._runtime.listen(unparse_host_port(*where)))
        self._acceptors[bound] = accept
        return bound

    def stop_listening(self, bound: Address) -> None:
        del self._acceptors[bound]
        with contextlib.suppress(weft.Closed):
            self._runtime.stop_listening(unparse_host_port(*bound))

    async def dial(self, where: Address) -> tuple[Channel, str]:
        """Gives the channel, and its local address."""
        greeting = self._own_address_for(where[0]).encode()
        channel = Channel(self._runtime.connect(unparse_host_port(*where)), self._memory)
        self._peers[channel.endpoint] = _Peer(channel, where)
        try:
            local = await channel.endpoint.call(_HELLO, greeting, fail_fast=True)
        except BaseException as failure:
            why = channel.endpoint.info().last_error or failure
            # A session that the peer has to hear the end of may or may not have begun.
            channel.endpoint.close()
            if not isinstance(failure, weft.Error):
                raise
            is_final = isinstance(why, weft.AuthenticationFailed)
            raise (FatalCommClosedError if is_final else CommClosedError)(str(why)) from failure
        return channel, str(local, "ascii", "replace")

    def _own_address_for(self, peer_host: str) -> str:
        for host, port in self._acceptors:
            if host in WILDCARDS:
                host = (get_ipv6 if ":" in peer_host else get_ip)(peer_host)
            return str(unparse_host_port(host, port))
        return ""

    def _on_hello(self, request: weft.Request) -> None:
        endpoint = request.endpoint
        info = endpoint.info()
        host, port = parse_host_port(info.local_address)
        accept = next(
            filter(None, (self._acceptors.get((each, port)) for each in (host, *WILDCARDS))), None
        )
        if accept is None or endpoint in self._peers:
            request.fail("nothing of Dask's listens there")
            return
        listens_at = None
        with contextlib.suppress(ValueError):
            claimed = parse_host_port(str(request.data, "ascii"))
            # Behind a NAT the address would be another machine's, and so would any that is made up.
            if claimed[0] == parse_host_port(info.peer_address)[0] and 0 < claimed[1] < 65536:
                listens_at = claimed
        peer = self._peers[endpoint] = _Peer(Channel(endpoint, self._memory), listens_at)
        request.reply(info.peer_address.encode())
        accept(peer.channel, info.local_address, info.peer_address)

    def _on_message(self, message: weft.Message) -> None:
        if (peer := self._peers.get(message.endpoint)) is not None:
            peer.channel.on_message(message.id, message.data)

    def _on_event(self, event: weft.Event) -> None:
        peer = self._peers.get(event.endpoint)
        if peer is None:
            return
        if peer.watch is not None:
            peer.watch.cancel()
            peer.watch = None
        if event.kind == "degraded":
            if (
                self._trusts_refusals
                and peer.listens_at
                and not event.endpoint.info().peer_is_local
            ):
                peer.watch = asyncio.create_task(self._watch(peer.channel, peer.listens_at))
        elif event.kind in ("reset", "closed", "send_failed", "delivery_failed"):
            # A new session, or one with a gap, is no longer the stream that Dask was promised.
            peer.channel.end(str(event.cause))
            if event.kind == "closed":
                del self._peers[event.endpoint]
            else:
                event.endpoint.close()

    @staticmethod
    async def _watch(channel: Channel, address: Address) -> None:
        await _liveness.until_gone(*address)
        channel.end(f"the link is lost, and nothing listens at {unparse_host_port(*address)}")
        channel.endpoint.close(timeout=0)


os.register_at_fork(after_in_child=Node._of_loop.clear)
