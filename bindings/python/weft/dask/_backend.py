"""What Dask's registry asks for: addresses, a connector and listeners."""

from __future__ import annotations

import asyncio
import errno
import inspect
import logging
from collections.abc import Callable
from typing import Any

import distributed.comm.core
from distributed.comm.addressing import get_address_host, parse_host_port, unparse_host_port
from distributed.comm.core import CommClosedError
from distributed.comm.tcp import BaseTCPBackend
from distributed.comm.utils import ensure_concrete_host
from distributed.utils import get_ip

import weft
from weft.dask._channel import Channel
from weft.dask._comm import PREFIX, Comm
from weft.dask._node import Address, Node, read_config

logger = logging.getLogger("weft.dask")

_serving: set[asyncio.Task[None]] = set()  # An event loop does not keep its tasks alive.


def _check_encryption(address: str, connection_args: dict[str, Any]) -> None:
    if connection_args.get("require_encryption"):
        config = read_config()._native
        if not (config.has_credentials() and config.encrypts_all()):
            raise RuntimeError(
                f"encryption required by Dask configuration, refusing communication from/to "
                f"{PREFIX + address!r}; set WEFT_CFG_KEY_FILE, and WEFT_CFG_ENCRYPT=all"
            )


def _host_towards_scheduler(comm_handler: object) -> str | None:
    """What a worker that listens everywhere calls itself. It tells only tcp:// and tls:// that."""
    scheduler = getattr(getattr(comm_handler, "__self__", None), "scheduler", None)
    address = getattr(scheduler, "address", None)
    return get_ip(get_address_host(address)) if isinstance(address, str) else None


class Connector(distributed.comm.core.Connector):
    async def connect(self, address: str, deserialize: bool = True, **connection_args: Any) -> Comm:
        """Makes one attempt. Dask makes more, until its time-out."""
        _check_encryption(address, connection_args)
        channel, local = await Node.current().dial(parse_host_port(address))
        return Comm(channel, local, address, deserialize)


class Listener(distributed.comm.core.Listener):
    prefix = PREFIX  # A worker reads it.

    def __init__(
        self,
        address: str,
        comm_handler: Callable[[Comm], object],
        deserialize: bool = True,
        allow_offload: bool = True,
        default_host: str | None = None,
        default_port: int = 0,
        **connection_args: Any,
    ) -> None:
        _check_encryption(address, connection_args)
        host, port = parse_host_port(address, default_port)
        self._address: Address = (host or "0.0.0.0", port)
        self._comm_handler = comm_handler
        self._deserialize = deserialize
        self._allow_offload = allow_offload
        self._default_host = default_host or _host_towards_scheduler(comm_handler)
        self._node: Node | None = None
        self._handshaking: set[Comm] = set()

    async def start(self) -> None:
        node = Node.current()
        try:
            self._address = node.listen(self._address, self._accept)
        except weft.AddressInUse as failure:  # Dask tries the next port of a range at this errno.
            raise OSError(errno.EADDRINUSE, str(failure)) from failure
        self._node = node
        if not node.has_credentials and not self._address[0].startswith(("127.", "::1")):
            logger.warning(
                "%s lets in anyone who can reach it; set WEFT_CFG_KEY_FILE to prevent that",
                self.listen_address,
            )

    def stop(self) -> None:
        node, self._node = self._node, None
        if node is not None:
            node.stop_listening(self._address)

    def abort_handshaking_comms(self) -> None:
        for comm in self._handshaking:
            comm.abort()

    @property
    def listen_address(self) -> str:
        return f"{PREFIX}{unparse_host_port(*self._address)}"

    @property
    def contact_address(self) -> str:
        host, port = self._address
        return f"{PREFIX}{unparse_host_port(ensure_concrete_host(host, self._default_host), port)}"

    def _accept(self, channel: Channel, local: str, peer: str) -> None:
        comm = Comm(channel, local, peer, self._deserialize)
        comm.allow_offload = self._allow_offload
        self._handshaking.add(comm)
        task = asyncio.create_task(self._serve(comm))
        _serving.add(task)
        task.add_done_callback(_serving.discard)

    async def _serve(self, comm: Comm) -> None:
        try:
            await self.on_connection(comm)
        except CommClosedError:
            logger.info("%s closed before its handshake was over", comm.peer_address)
            comm.abort()
            return
        finally:
            self._handshaking.discard(comm)
        handled = self._comm_handler(comm)
        if inspect.isawaitable(handled):
            await handled


class Backend(BaseTCPBackend):
    """The backend for `weft://host:port`. Its addresses are read and resolved as TCP's are."""

    def get_connector(self) -> Connector:
        return Connector()

    def get_listener(
        self,
        loc: str,
        handle_comm: Callable[[Comm], object],
        deserialize: bool,
        **connection_args: Any,
    ) -> Listener:
        return Listener(loc, handle_comm, deserialize, **connection_args)
