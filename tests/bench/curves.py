"""Latency and bandwidth against size, for weft, UCX and libfabric: tables, and a plot."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from measuring import (
    KIB, MIB, Row, Settings, print_row, run_program, run_ucx, run_weft, scaled, show_size
)
from process import PATIENCE_S

SIZES = (8, 64, 512, 4 * KIB, 32 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB)
TRANSPORTS = {"shm": "Shared memory", "tcp": "TCP on loopback"}
# Of libfabric 1.17's providers over TCP, `net` is the one with reliable datagrams of its own.
PROVIDERS = {"shm": "shm", "tcp": "net"}
# Told apart by shape as well as by colour.
STYLES = {
    "weft": "linecolor '#0072b2' pointtype 7",
    "weft, from a region": "linecolor '#0072b2' pointtype 6 dashtype 2",
    "UCX": "linecolor '#d55e00' pointtype 5",
    "libfabric": "linecolor '#009e73' pointtype 9",
}

Runner = Callable[[Settings, Row], float]
Curves = dict[str, list[float]]  # By contender, a figure for each size.


def run_libfabric(settings: Settings, row: Row) -> float:
    test = (PROVIDERS[row.transport], row.test, row.size, scaled(settings, row.peer_count))
    return run_program(settings, "libfabric", *test)


def run_weft_from_region(settings: Settings, row: Row) -> float:
    return run_weft(settings, replace(row, from_region=True))


def row_for(transport: str, test: str, size: int) -> Row:
    """With counts that take the slowest about a quarter of a second."""
    each_s, bytes_per_s = (5e-7, 5e9) if transport == "shm" else (8e-6, 2e9)
    count = max(16, round(0.25 / (each_s + size / bytes_per_s) / (2 if test == "latency" else 1)))
    weft_count = count if test == "latency" else round(0.25 / (5e-8 + size / bytes_per_s))
    return Row(transport, test, size, max(count, weft_count), count)


def measure(settings: Settings, transport: str, test: str) -> Curves:
    """Microseconds, or GB/s. The contenders take turns at each size."""
    runners: dict[str, Runner] = {"weft": run_weft, "UCX": run_ucx, "libfabric": run_libfabric}
    if (transport, test) == ("shm", "stream"):
        runners["weft, from a region"] = run_weft_from_region
    curves: Curves = {name: [] for name in runners}
    print()
    print_row(f"{transport}, {'latency in µs' if test == 'latency' else 'stream in GB/s'}", *curves)
    print_row(*["---"] * (len(curves) + 1))
    for size in SIZES:
        row = row_for(transport, test, size)
        rounds = [[run(settings, row) for run in runners.values()] for _ in range(settings.pairs)]
        for curve, figures in zip(curves.values(), zip(*rounds)):
            curve.append(median(figures) * (1e-3 if test == "latency" else size / 1e9))
        print_row(show_size(size), *(f"{float(f'{curve[-1]:.3g}'):g}" for curve in curves.values()))
    return curves


def panel(transport: str, test: str, curves: Curves) -> str:
    latency = test == "latency"
    lines = ", ".join(f"'-' with linespoints {STYLES[name]} title '{name}'" for name in curves)
    data = "".join(
        "".join(f"{size} {figure}\n" for size, figure in zip(SIZES, curve)) + "e\n"
        for curve in curves.values()
    )
    return f"""
        set title '{TRANSPORTS[transport]}: {"latency" if latency else "bandwidth"}'
        set ylabel '{"Half a round trip, µs" if latency else "GB/s"}'
        set key {"top left" if latency else "bottom right"}
        plot {lines}\n{data}"""


def draw_curves(settings: Settings, plot: Path) -> None:
    ticks = ", ".join(f"'{show_size(8**power)}' {8**power}" for power in range(1, 9))
    script = f"""
        set encoding utf8
        set terminal svg size 1000,700 font 'sans-serif,12' background 'white'
        set logscale xy
        set xrange [5:{SIZES[-1] * 2}]
        set xtics ({ticks}) font ',10'
        set format y '%g'
        set grid
        set pointsize 0.6
        set multiplot layout 2,2"""
    for transport in TRANSPORTS:
        for test in ("latency", "stream"):
            script += panel(transport, test, measure(settings, transport, test))
    drawn = subprocess.check_output(
        ["gnuplot"], input=f"{script}unset multiplot\n".encode(), timeout=PATIENCE_S
    )
    plot.write_bytes(drawn)
    print(f"\nThe plot is in {plot}.")
