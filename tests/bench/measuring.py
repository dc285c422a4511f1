"""Runs weft and a peer in turn, and prints their ratio as a row of a Markdown table."""

import json
import os
import re
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "cli"))

from process import Process

KIB = 1 << 10
MIB = 1 << 20

UCX_TESTS = {
    "latency": "ucp_am_lat",
    "stream": "ucp_am_bw",
    "tagged-latency": "tag_lat",
    "tagged": "tag_bw",
    "put": "ucp_put_bw",
    "get": "ucp_get",
    "atomic": "ucp_fadd",
}


def show_size(size: int) -> str:
    if size >= MIB:
        return f"{size // MIB} MiB"
    return f"{size // KIB} KiB" if size >= KIB else f"{size} B"


@dataclass(frozen=True)
class Settings:
    weft: str
    programs: Path
    ucx_perftest: str
    cores: list[int]
    pairs: int
    scale: float
    only: str = ""
    device: str = ""  # For RDMA.
    flags: tuple[str, ...] = ()  # For both ends of weft.


@dataclass(frozen=True)
class Row:
    """A figure is messages a second, or the mean nanoseconds of a round trip: half of one for
    latency, and a whole one for call."""

    transport: str
    test: str
    size: int
    weft_count: int
    peer_count: int
    target: float | None = None  # For weft's figure over its peer's.
    from_region: bool = False
    threading: str = "host_turned"
    blocking: bool = False
    ranges: int = 0  # Of `size` each, in one transfer.
    lend: bool = False
    touch: bool = False

    @property
    def is_timed(self) -> bool:
        return self.test in ("latency", "tagged-latency", "call")

    @property
    def name(self) -> str:
        source = " from a region" if self.from_region else ""
        notes = (", lent" if self.lend else "") + (", read" if self.touch else "")
        count = f"{self.ranges} x " if self.ranges else ""
        return f"{self.transport}, {count}{show_size(self.size)} {self.test}{source}{notes}"

    @property
    def operation_bytes(self) -> int:
        return self.size * max(self.ranges, 1)

    def show(self, figure: float) -> str:
        if self.is_timed:
            return f"{figure:.0f} ns" if figure < 1000 else f"{figure / 1000:.2f} µs"
        if self.operation_bytes >= MIB:
            return f"{figure * self.operation_bytes / 1e9:.3g} GB/s"
        return f"{figure / 1e6:.2f} M/s"


def scaled(settings: Settings, count: int) -> int:
    return max(1, round(count * settings.scale))


def pinned(core: int, command: list[str], environment: dict[str, str] | None = None) -> Process:
    return Process(["taskset", "-c", str(core), *command], environment=environment)


def run_weft(settings: Settings, row: Row) -> float:
    bench = [settings.weft, "bench", "--transport", row.transport, *settings.flags]
    bench += ["--threading", row.threading]
    bench += ["--devices", settings.device] if row.transport in ("verbs", "ud") else []
    count = scaled(settings, row.weft_count)
    test = ["--test", row.test, "--size", str(row.size), "--count", str(count), "--json"]
    test += ["--from-region"] if row.from_region else []
    test += ["--blocking"] if row.blocking else []
    test += ["--ranges", str(row.ranges)] if row.ranges else []
    test += ["--lend"] if row.lend else []
    test += ["--touch"] if row.touch else []
    with pinned(settings.cores[0], [*bench, "--listen", "127.0.0.1:0"]) as server:
        with pinned(settings.cores[1], [*bench, server.await_address(), *test]) as client:
            output = client.read()
            client.expect_exit(0)
        server.send_signal(signal.SIGTERM)
        server.expect_exit(0)
    report = json.loads(output)
    if report["transport"] != row.transport:
        raise client.complaint(f"used {report['transport']}")
    if "latency_ns" in report:
        return float(report["latency_ns"]["mean"])
    return float(report["messages_per_s"])


def ucx_environment(settings: Settings, row: Row) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UCX_")}
    environment |= {"UCX_NET_DEVICES": "lo", "UCX_MM_ERROR_HANDLING": "y"}
    environment["UCX_TLS"] = "sm,self" if row.transport == "shm" else "tcp,self"
    if row.transport == "verbs":
        environment |= {"UCX_TLS": "rc_v,ud_v", "UCX_NET_DEVICES": f"{settings.device}:1"}
    if row.transport == "tcp" and row.operation_bytes >= 32 * KIB:
        environment |= {"UCX_TCP_TX_SEG_SIZE": "256k", "UCX_TCP_RX_SEG_SIZE": "1m"}
    return environment


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def run_pair(
    settings: Settings, command: list[str], ready: bytes, environment: dict[str, str] | None = None
) -> str:
    """Runs a server that prints `ready` and then its client, and gives the client's output."""
    # Without stdbuf, the line that says the server is ready would stay in its buffer.
    with pinned(settings.cores[0], ["stdbuf", "-oL", *command], environment) as server:
        said = b""
        while ready not in said:
            if not (more := server.read(1)):
                raise server.complaint(f"ended after printing {said!r}")
            said += more
        with pinned(settings.cores[1], [*command, "127.0.0.1"], environment) as client:
            output = client.read().decode()
            client.expect_exit(0)
        server.expect_exit(0)
    return output


def run_program(
    settings: Settings, name: str, *arguments: object, environment: dict[str, str] | None = None
) -> float:
    """Runs a bench_* program that takes the two cores last, and prints one figure."""
    command = (settings.programs / f"bench_{name}", *arguments, *settings.cores)
    with Process([str(each) for each in command], environment=environment) as run:
        output = run.read()
        run.expect_exit(0)
    return float(output.split()[-1])  # UCX prints its warnings there too.


def run_ucx_pages(settings: Settings, row: Row) -> float:
    """With the libraries of the UCX that ucx_perftest belongs to."""
    libraries = Path(shutil.which(settings.ucx_perftest) or "").resolve().parents[1] / "lib"
    environment = ucx_environment(settings, row) | {"LD_LIBRARY_PATH": str(libraries)}
    memory = "allocated" if row.from_region else "heap"
    test = (memory, row.size, row.ranges, scaled(settings, row.peer_count))
    return run_program(settings, "ucx_pages", *test, environment=environment)


def run_ucx(settings: Settings, row: Row) -> float:
    if row.ranges:
        return run_ucx_pages(settings, row)
    count = scaled(settings, row.peer_count)
    perftest = [settings.ucx_perftest, "-p", free_port(), "-f", "-v"]
    # UCX has no atomics on these transports that notice a peer's failure.
    perftest += [] if row.test == "atomic" else ["-e"]
    perftest += ["-t", UCX_TESTS[row.test]]
    warm_up = min(10_000, max(32, count // 10 + 1))
    perftest += ["-s", str(row.size), "-n", str(count), "-w", str(warm_up)]
    output = run_pair(settings, perftest, b"Waiting for connection", ucx_environment(settings, row))
    lines = re.findall(r"^[\d., ]+$", output, re.MULTILINE)
    if not lines:
        raise AssertionError(f"ucx_perftest gave no figures in {output!r}")
    # Iterations; three latencies in microseconds; two bandwidths; two rates. The last of each
    # kind covers the whole run.
    fields = [float(field) for field in lines[-1].split(",")]
    return fields[3] * 1000 if row.is_timed else fields[7]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def show_ratios(ratios: list[float]) -> str:
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def judge(row: Row, ratio: float) -> tuple[bool, str]:
    """Whether the row's target is met, and the cell that says so."""
    if row.target is None:
        return True, ""
    met = ratio <= row.target if row.is_timed else ratio >= row.target
    return met, verdict(f"at {'most' if row.is_timed else 'least'} {row.target}", met)


def compare(settings: Settings, row: Row, peer: Callable[[Settings, Row], float] = run_ucx) -> bool:
    pairs = [(run_weft(settings, row), peer(settings, row)) for _ in range(settings.pairs)]
    ratios = [ours / theirs for ours, theirs in pairs]
    met, target = judge(row, median(ratios))
    figures = (row.show(median(side)) for side in zip(*pairs))
    print_row(row.name, *figures, show_ratios(ratios), target)
    return met


def compare_threadings(settings: Settings, row: Row) -> bool:
    """weft with its default threading, then host-turned, then UCX. The target is the second's."""
    default = replace(row, threading="own_threads")
    rounds = [
        (run_weft(settings, default), run_weft(settings, row), run_ucx(settings, row))
        for _ in range(settings.pairs)
    ]
    by_default, tuned = ([each[side] / each[2] for each in rounds] for side in (0, 1))
    met, target = judge(row, median(tuned))
    figures = (row.show(median(side)) for side in zip(*rounds))
    print_row(row.name, *figures, show_ratios(by_default), show_ratios(tuned), target)
    return met
