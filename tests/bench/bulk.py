"""weft against itself and against iceoryx: scattered gets, loans, and payloads that are read."""

import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import median

from measuring import (
    KIB, MIB, Row, Settings, print_row, run_program, run_weft, scaled, show_ratios, verdict
)
from process import Process

Runner = Callable[[Settings, Row], float]

SCATTERED_BYTES = 128 * MIB
SCATTERED_TARGETS = {16 * KIB: 0.8, 4 * KIB: 0.5}
LOAN_TARGET = 1.5
LENT = Row("shm", "latency", 16 * MIB, 500_000, 500_000, lend=True)
ROUDI_CONFIGURATION = f"""
[general]
version = 1
[[segment]]
[[segment.mempool]]
size = {LENT.size}
count = 8
"""


def contrast(
    settings: Settings, name: str, rows: tuple[Row, Row], target: float | None = None,
    second: Runner = run_weft,
) -> bool:
    """The first row's figure over the second's. A target is a ceiling for times."""
    pairs = [(run_weft(settings, rows[0]), second(settings, rows[1]))
             for _ in range(settings.pairs)]
    sizes = 1 if rows[0].is_timed else rows[0].operation_bytes / rows[1].operation_bytes
    ratios = [ours / theirs * sizes for ours, theirs in pairs]
    figures = [row.show(median(side)) for row, side in zip(rows, zip(*pairs))]
    ratio = median(ratios)
    met = target is None or (ratio <= target if rows[0].is_timed else ratio >= target)
    bound = f"at {'most' if rows[0].is_timed else 'least'} {target}"
    print_row(name, *figures, show_ratios(ratios), verdict(bound, met) if target else "")
    return met


def measure_scattered(settings: Settings) -> list[bool]:
    met = []
    for transport, from_region in (("shm", False), ("shm", True), ("tcp", False)):
        whole = Row(transport, "get", SCATTERED_BYTES, 20, 0, from_region=from_region)
        for page, target in SCATTERED_TARGETS.items():
            paged = replace(whole, size=page, ranges=SCATTERED_BYTES // page)
            met.append(contrast(settings, f"{paged.name}, over one range", (paged, whole), target))
    return met


@contextmanager
def running_roudi() -> Iterator[None]:
    """iceoryx's daemon. It does not start if the machine has one running already."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as configuration:
        configuration.write(ROUDI_CONFIGURATION)
        configuration.flush()
        with Process(["sh", "-c", 'exec iox-roudi -c "$0" >&2', configuration.name]) as daemon:
            daemon.await_message("RouDi is ready for clients")
            try:
                yield
            finally:
                daemon.send_signal(signal.SIGTERM)
                daemon.wait()


def run_iceoryx(settings: Settings, row: Row) -> float:
    return run_program(settings, "iceoryx", row.size, scaled(settings, row.peer_count))


def measure_loans(settings: Settings) -> list[bool]:
    rows = (LENT, replace(LENT, size=64 * KIB))
    met = contrast(settings, f"{LENT.name}, over 64 KiB", rows, LOAN_TARGET)
    with running_roudi():
        contrast(settings, f"{LENT.name}, over iceoryx", (LENT, LENT), second=run_iceoryx)
    return [met]


def measure_reading(settings: Settings) -> list[bool]:
    for row in (
        Row("shm", "latency", 64 * KIB, 50_000, 0),
        Row("shm", "latency", MIB, 4_000, 0),
        Row("shm", "latency", MIB, 10_000, 0, lend=True),
        Row("shm", "stream", MIB, 8_000, 0),
        Row("shm", "stream", 16 * MIB, 300, 0),
        Row("tcp", "stream", MIB, 2_000, 0),
    ):
        read = replace(row, touch=True)
        contrast(settings, f"{read.name}, over unread", (read, row))
    return []


BULK = {"scattered": measure_scattered, "loans": measure_loans, "read": measure_reading}
