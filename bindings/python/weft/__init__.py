"""Messages, calls and remote memory over shared memory, RDMA and TCP.

A broken link costs a pause and never a message. Start with `Runtime`, or in asyncio with
`AsyncRuntime`. Every operation can be waited for or awaited:

    with weft.Runtime() as node, node.connect("store-1:7400") as peer:
        reply = peer.call(1, b"hello").wait()
"""

from weft import _core
from weft._buffers import Buffer, Buffers, Ranges
from weft._config import Config
from weft._endpoint import ClaimedMessage, Endpoint, EndpointInfo, Receipt
from weft._errors import (
    AccessError,
    AddressInUse,
    AuthenticationFailed,
    Cancelled,
    Closed,
    Error,
    InvalidArgument,
    LimitReached,
    MessageTooLarge,
    NoHandler,
    NotSent,
    OutcomeUnknown,
    Rejected,
    RemoteError,
    TimedOut,
    Truncated,
    Unreachable,
    Unsupported,
)
from weft._incoming import Event, Message, Request
from weft._memory import Access, Descriptor, Grant, Region, Transfer
from weft._operation import Operation
from weft._runtime import AsyncRuntime, BaseRuntime, Runtime, Sample

__version__ = _core.version

__all__ = [
    "Access",
    "AccessError",
    "AddressInUse",
    "AsyncRuntime",
    "AuthenticationFailed",
    "BaseRuntime",
    "Buffer",
    "Buffers",
    "Cancelled",
    "ClaimedMessage",
    "Closed",
    "Config",
    "Descriptor",
    "Endpoint",
    "EndpointInfo",
    "Error",
    "Event",
    "Grant",
    "InvalidArgument",
    "LimitReached",
    "Message",
    "MessageTooLarge",
    "NoHandler",
    "NotSent",
    "Operation",
    "OutcomeUnknown",
    "Ranges",
    "Receipt",
    "Region",
    "Rejected",
    "RemoteError",
    "Request",
    "Runtime",
    "Sample",
    "TimedOut",
    "Transfer",
    "Truncated",
    "Unreachable",
    "Unsupported",
    "generate_key",
]


def generate_key() -> str:
    """Gives a new cluster key: a line for a key file, or a value for `domain_auth_key`."""
    return _core.generate_key()


# Tracebacks, pickles and help() then have the public names.
for _public in (globals()[_name] for _name in __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
