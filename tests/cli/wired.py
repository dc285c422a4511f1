"""What the tests under rdma-vm --wire share: its devices, and a checked stream across them."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import harness
from harness import MIB, CommandTest, blocks, scrape
from process import PATIENCE_S, Process

NETDEVS = {"rxe0": "net0", "rxe1": "net1", "rxe2": "far0", "rxe3": "far1"}
NEAR, FAR = "rxe0,rxe1", "rxe2,rxe3"


def run(command: str) -> None:
    subprocess.run(command.split(), check=True, timeout=PATIENCE_S)


def packets_sent(device: str) -> int:
    return int(Path(f"/sys/class/infiniband/{device}/ports/1/hw_counters/sent_pkts").read_text())


def remove(device: str) -> None:
    """It returns only once every process has closed the device."""
    run(f"rdma link delete {device}")


def add(device: str) -> None:
    if not os.path.exists(f"/sys/class/infiniband/{device}"):
        run(f"rdma link add {device} type rxe netdev {NETDEVS[device]}")


def drop_packets(netdev: str) -> None:
    run(f"tc qdisc replace dev {netdev} root netem loss 100%")


def pass_packets(netdev: str) -> None:
    run(f"tc qdisc replace dev {netdev} root pfifo")


class Stream:
    """weft send and weft recv, fed a mebibyte at a time, each of which is checked."""

    def __init__(self, sender: Process, receiver: Process) -> None:
        self.sender, self.receiver = sender, receiver
        self._blocks = itertools.cycle(blocks(7 * MIB))

    @contextmanager
    def in_flight(self, count: int = 2) -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether they have arrived, which they must have by the end."""
        data = b"".join(itertools.islice(self._blocks, count))
        with ThreadPoolExecutor() as threads:
            writing = threads.submit(self.sender.write, data)
            reading = threads.submit(self.receiver.read, len(data))
            yield reading.done
            writing.result()
            if reading.result() != data:
                raise self.receiver.complaint("wrote other bytes than were sent")

    def sent(self, metric: str, transport: str) -> float:
        return scrape(self.sender, transport)[metric]

    def flow_over(self, *carriers: str) -> None:
        """Goes on until each of these carries a good part of the data. One is a device, or tcp."""

        def counts() -> list[float]:
            return [
                self.sent("weft_sent_bytes_total", "tcp") / 1024
                if each == "tcp"
                else packets_sent(each)
                for each in carriers
            ]

        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            before = counts()
            with self.in_flight():
                pass
            if all(now - then > 60 for now, then in zip(counts(), before)):
                return
        raise self.sender.complaint(f"never used {carriers}")


class WiredTest(CommandTest):
    """Leaves the devices and their links as it found them."""

    def setUp(self) -> None:
        super().setUp()
        self.addCleanup(self.repair)

    @staticmethod
    def repair() -> None:
        for device, netdev in NETDEVS.items():
            run(f"ip link set {netdev} up mtu 1500")
            pass_packets(netdev)
            add(device)

    def start(
        self,
        transports: str,
        receiving_on: str = FAR,
        host: str = "127.0.0.1",
        options: tuple[str, ...] = (),
    ) -> Stream:
        both = ("--transport", transports, "--session-timeout", "120s", *options)
        listening = ("--listen", f"{host}:0", "--allow-unauthenticated")
        receiver = self.weft("recv", *listening, "--devices", receiving_on, *both)
        own = ("--deny-devices", FAR, "--metrics", "127.0.0.1:0")
        return Stream(self.weft("send", receiver.await_address(), *own, *both), receiver)


def main() -> None:
    if not os.path.exists("/wire"):
        print("skipped: it changes devices, so it runs only under tests/vm/rdma-vm --wire")
        sys.exit(77)
    harness.main()
