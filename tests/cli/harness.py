"""What the tests of the weft command share. CMake passes the settings in the environment."""

import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from process import PATIENCE_S, Process, Stream

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PROGRAM = os.environ["WEFT_PROGRAM"]
if "WEFT_TEST_CARD" in os.environ:
    PROGRAM = os.environ.get("WEFT_CARD_PROGRAM", PROGRAM)
TRANSPORT = os.environ.get("WEFT_TEST_TRANSPORT", "tcp")
SANITIZED = "WEFT_SANITIZED" in os.environ
SEED = int(os.environ.get("WEFT_TEST_SEED") or random.getrandbits(32))
ANY_PORT = "127.0.0.1:0"

full_only = unittest.skipIf("WEFT_TEST_QUICK" in os.environ, "only in tests/run --full")


def blocks(size: int) -> Iterator[bytes]:
    """The same `size` bytes each time, in blocks that all differ."""
    noise = random.Random(SEED).randbytes(2 * MIB)
    for index, start in enumerate(range(0, size, MIB)):
        yield noise[index : index + min(MIB, size - start)]


def unusable(transport: str) -> tuple[str, str] | None:
    """The reason and the remedy, if this machine lacks the transport."""
    info = json.loads(subprocess.check_output([PROGRAM, "info", "--json"], timeout=60))
    (report,) = (each for each in info["transports"] if each["name"] == transport)
    return None if report["usable"] else (report["reason"], report["remedy"])


def scrape(node: Process, transport: str = TRANSPORT) -> dict[str, float]:
    """Sums each metric over the series of one transport and those of no transport."""
    url = node.await_message(r"metrics at (\S+)\n")[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE_S) as page:
        series = re.findall(r"^(weft_\w+)(\{.*\})? (\S+)$", page.read().decode(), re.MULTILINE)
    totals: dict[str, float] = {}
    for name, labels, value in series:
        if "transport=" not in labels or f'transport="{transport}"' in labels:
            totals[name] = totals.get(name, 0) + float(value)
    return totals


class CommandTest(unittest.TestCase):
    """Whatever a test starts or makes is gone when it ends."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="weft-test-")))

    def weft(
        self, *arguments: str, stdin: Stream = subprocess.PIPE, stdout: Stream = subprocess.PIPE
    ) -> Process:
        return self.enterContext(Process([PROGRAM, *arguments], stdin, stdout))

    def receiver(
        self, *options: str, listen: str = ANY_PORT, stdout: Stream = subprocess.PIPE
    ) -> Process:
        arguments = ("--listen", listen, "--transport", TRANSPORT, *options)
        return self.weft("recv", *arguments, stdout=stdout)

    def sender(self, address: str, *arguments: str, stdin: Stream = subprocess.PIPE) -> Process:
        return self.weft("send", address, *arguments, "--transport", TRANSPORT, stdin=stdin)

    def file_of(self, size: int) -> str:
        path = self.folder / f"{size}-bytes"
        with path.open("wb") as file:
            file.writelines(blocks(size))
        return str(path)

    def key_file(self, name: str) -> str:
        path = self.folder / f"{name}.key"
        with path.open("wb") as file:
            self.weft("keygen", stdout=file).expect_exit(0)
        return str(path)

    def patient_links(self) -> tuple[str, str]:
        """Options with the C++ suites' link_timeout for Soft-RoCE, whose guest can stall."""
        path = self.folder / "patient.toml"
        path.write_text('link_timeout = "6s"\n')
        return "--config", str(path)

    def unanswered_address(self) -> str:
        """A port that refuses connections. No stranger is given it, but weft may listen on it."""
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def expect_output(self, receiver: Process, size: int) -> None:
        """It writes the bytes of file_of(size), and no more."""
        for index, block in enumerate(blocks(size)):
            if receiver.read(len(block)) != block:
                raise receiver.complaint(f"MiB {index} is wrong or missing")
        self.assertEqual(receiver.read(1), b"")

    def pass_through(self, sender: Process, receiver: Process, data: bytes) -> None:
        sender.write(data)
        if receiver.read(len(data)) != data:
            raise receiver.complaint(f"did not write {data[:20]!r}")

    def finish(self, sender: Process, receiver: Process) -> None:
        """Ends the sender's input. Nothing more comes out, and both ends succeed."""
        sender.stdin.close()
        self.assertEqual(receiver.read(), b"")
        sender.expect_exit(0)
        receiver.expect_exit(0)


def main() -> None:
    if problem := unusable(TRANSPORT):
        print(f"skipped: {TRANSPORT} is unusable: {'; '.join(problem)}")
        sys.exit(77)
    print(f"WEFT_TEST_SEED={SEED}", flush=True)
    unittest.main(verbosity=2)
