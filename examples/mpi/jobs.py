"""Starts Open MPI jobs on this machine, and breaks the links between their ranks."""

import contextlib
import ctypes
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

MPIRUN = ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe")
STOCK_TCP = ("--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo")
STOCK_SHM = ("--mca", "pml", "ob1", "--mca", "btl", "self,vader")

LIBC = ctypes.CDLL(None, use_errno=True)
SYS_PIDFD_GETFD = 438


def on_provider(name: str) -> tuple[str, ...]:
    """The arguments that put all of a job's messages on one libfabric provider."""
    return (
        *("--mca", "pml", "cm", "--mca", "mtl", "ofi", "--mca", "btl", "self"),
        *("--mca", "mtl_ofi_provider_include", name),
    )


def on_weft(build: Path, **settings: str) -> tuple[str, ...]:
    """`settings` are keys of weft's configuration."""
    variables = {f"WEFT_CFG_{key.upper()}": value for key, value in settings.items()}
    variables["FI_PROVIDER_PATH"] = str(build / "lib/libfabric")
    exports = (word for name, value in variables.items() for word in ("-x", f"{name}={value}"))
    return (*on_provider("weft"), *exports)


def ranks_of(launcher: int, program: str) -> list[int]:
    """The processes of that name among those that `launcher` has started, however indirectly."""
    found = []
    # A process may end while it is being looked at.
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        if Path(f"/proc/{launcher}/comm").read_text().strip() == program[:15]:
            found.append(launcher)
        for thread in os.listdir(f"/proc/{launcher}/task"):
            for child in Path(f"/proc/{launcher}/task/{thread}/children").read_text().split():
                found += ranks_of(int(child), program)
    return found


def sockets_of(process: int) -> Iterator[socket.socket]:
    """Copies of the process's descriptors. The caller closes them."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        with open(os.pidfd_open(process), "rb", buffering=0) as handle:
            for number in os.listdir(f"/proc/{process}/fd"):
                if (copy := LIBC.syscall(SYS_PIDFD_GETFD, handle.fileno(), int(number), 0)) >= 0:
                    try:
                        yield socket.socket(fileno=copy)
                    except OSError:
                        os.close(copy)


def break_links(ranks: list[int]) -> int:
    """Resets each TCP connection between two of the ranks, and shuts each Unix socket between two,
    which is how a link through shared memory ends. Gives the number of ends that it broke.

    The ranks' connections to their launcher are left alone.
    """
    broken = 0
    with contextlib.ExitStack() as copies:
        ends = {}
        for each in [copies.enter_context(one) for rank in ranks for one in sockets_of(rank)]:
            with contextlib.suppress(OSError):  # It is not connected.
                own, peer = each.getsockname(), each.getpeername()
                if each.family != socket.AF_UNIX:
                    ends[own, peer] = each
                elif (own or peer) and peer_process(each) in ranks:
                    each.shutdown(socket.SHUT_RDWR)
                    broken += 1
        unspecified = ctypes.create_string_buffer(16)  # Connecting to AF_UNSPEC sends a reset.
        for (own, peer), each in ends.items():
            if (peer, own) in ends and LIBC.connect(each.fileno(), unspecified, 16) == 0:
                broken += 1
    return broken


def peer_process(unix: socket.socket) -> int:
    credentials = unix.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return int(struct.unpack("3i", credentials)[0])
