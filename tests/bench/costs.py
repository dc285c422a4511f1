"""What weft's own features cost: a call, completions to an actor, idling, and a broken link."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

from measuring import Row, Settings, print_row, run_weft, scaled, show_ratios, verdict
from process import Process
from proxy import CuttingProxy

IDLE_TARGET_PERCENT = 1
PAUSE_TARGET_MS = 10
CALL_TARGET_RATIO = 1.3
BLOCKING_CALL_TARGET_RATIO = 2
COMPLETIONS_TARGET_PER_S = 5_000_000

CALL_ROW = "shm, 8 B call against a ping-pong"
BLOCKING_CALL_ROW = "shm, 8 B call().wait() with default threading against a host-turned call"
COMPLETIONS_ROW = "shm, completions to a CAF actor"

CALL = Row("shm", "call", 8, 2_000_000, 0)


def round_trip_ns(settings: Settings, row: Row) -> float:
    return run_weft(settings, row) * (2 if row.test == "latency" else 1)


def compare_round_trips(settings: Settings, name: str, rows: tuple[Row, Row], limit: float) -> bool:
    pairs = [[round_trip_ns(settings, row) for row in rows] for _ in range(settings.pairs)]
    ratios = [first / second for first, second in pairs]
    met = median(ratios) <= limit
    figure = " against ".join(rows[0].show(median(side)) for side in zip(*pairs))
    print_row(name, f"{figure}: {show_ratios(ratios)}", verdict(f"at most {limit}", met))
    return met


def measure_call(settings: Settings) -> bool:
    rows = (CALL, replace(CALL, test="latency"))
    return compare_round_trips(settings, CALL_ROW, rows, CALL_TARGET_RATIO)


def measure_blocking_call(settings: Settings) -> bool:
    rows = (replace(CALL, threading="own_threads", blocking=True), CALL)
    return compare_round_trips(settings, BLOCKING_CALL_ROW, rows, BLOCKING_CALL_TARGET_RATIO)


def run_completions(settings: Settings) -> float:
    program = settings.programs / "bench_actor_completions"
    arguments = (program, scaled(settings, 5_000_000), *settings.cores)
    with Process([str(each) for each in arguments]) as run:
        output = run.read()
        run.expect_exit(0)
    return float(json.loads(output)["completions_per_s"])


def measure_completions(settings: Settings) -> bool:
    rates = [run_completions(settings) for _ in range(settings.pairs)]
    met = median(rates) >= COMPLETIONS_TARGET_PER_S
    figure = f"{median(rates) / 1e6:.2f} M/s ({min(rates) / 1e6:.2f} to {max(rates) / 1e6:.2f})"
    target = verdict(f"at least {COMPLETIONS_TARGET_PER_S / 1e6:.0f} M/s", met)
    print_row(COMPLETIONS_ROW, figure, target)
    return met


@contextmanager
def open_stream(
    settings: Settings, transport: str
) -> Iterator[tuple[Process, Process, CuttingProxy]]:
    """A sender and a receiver that have met through a proxy, and wait for input."""
    options = ["--transport", transport]
    with (
        Process([settings.weft, "recv", "--listen", "127.0.0.1:0", *options]) as receiver,
        CuttingProxy(receiver.await_address()) as proxy,
        Process([settings.weft, "send", proxy.address, *options]) as sender,
    ):
        pass_a_byte(sender, receiver)
        yield sender, receiver, proxy
        sender.stdin.close()
        sender.expect_exit(0, f"over {transport}")
        receiver.expect_exit(0)


def pass_a_byte(sender: Process, receiver: Process) -> None:
    sender.write(b"x")
    if receiver.read(1) != b"x":
        raise receiver.complaint("lost a byte")


def processor_time_s(process: Process) -> float:
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def measure_idle(settings: Settings, transport: str) -> bool:
    # Long enough for the probe that an idle link gets every 10 s.
    period_s = max(1.0, 12 * settings.scale)
    with open_stream(settings, transport) as (sender, receiver, _):
        before = [(end, processor_time_s(end)) for end in (sender, receiver)]
        time.sleep(period_s)
        percent = max(processor_time_s(end) - start for end, start in before) / period_s * 100
    met = percent < IDLE_TARGET_PERCENT
    target = verdict(f"under {IDLE_TARGET_PERCENT}%", met)
    print_row(f"{transport}, idle and connected", f"{percent:.3f}% of a core", target)
    return met


def measure_pause(settings: Settings) -> bool:
    """From just before a reset until the next byte comes out, the proxy's work included."""
    pauses_ms = []
    with open_stream(settings, "tcp") as (sender, receiver, proxy):
        for resets in range(1, max(3, scaled(settings, 21)) + 1):
            # A link that breaks as soon as it is made is flapping, which earns a back-off.
            time.sleep(0.25)
            start = time.perf_counter()
            proxy.reset_now()
            pass_a_byte(sender, receiver)
            pauses_ms.append((time.perf_counter() - start) * 1000)
            if proxy.resets != resets:
                raise sender.complaint("had no connection to reset")
    met = median(pauses_ms) < PAUSE_TARGET_MS
    figure = f"{median(pauses_ms):.2f} ms (worst of {len(pauses_ms)}: {max(pauses_ms):.2f})"
    target = verdict(f"under {PAUSE_TARGET_MS} ms", met)
    print_row("tcp, pause after a reset", figure, target)
    return met


COSTS: dict[str, Callable[[Settings], bool]] = {
    CALL_ROW: measure_call,
    BLOCKING_CALL_ROW: measure_blocking_call,
    COMPLETIONS_ROW: measure_completions,
    "shm, idle and connected": lambda settings: measure_idle(settings, "shm"),
    "tcp, idle and connected": lambda settings: measure_idle(settings, "tcp"),
    "tcp, pause after a reset": measure_pause,
}
