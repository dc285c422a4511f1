"""A child process that is waited for by what it does, never by sleeping, and with a limit."""

import os
import re
import select
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import IO

PATIENCE_S = 60.0
Stream = int | IO[bytes]


class Process:
    """Collects standard error as it comes. A failed expectation raises AssertionError with it."""

    def __init__(
        self,
        command: Sequence[str],
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._command = command
        self._child = subprocess.Popen(
            command, bufsize=0, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, env=environment
        )
        self.pid = self._child.pid
        self.errors = ""
        self.peak_resident_bytes = 0
        self._ended = False
        self._changed = threading.Condition()
        self._collector = threading.Thread(target=self._collect, daemon=True)
        self._collector.start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.send_signal(signal.SIGKILL)
        self.wait()
        for pipe in (self._child.stdin, self._child.stdout, self._child.stderr):
            if pipe:
                pipe.close()

    @property
    def stdin(self) -> IO[bytes]:
        assert self._child.stdin
        return self._child.stdin

    @property
    def stdout(self) -> IO[bytes]:
        assert self._child.stdout
        return self._child.stdout

    def has_ended(self) -> bool:
        """Whether its standard error has."""
        return self._ended

    def complaint(self, what: str) -> AssertionError:
        return AssertionError(f"{' '.join(self._command)}: {what}; it said:\n{self.errors}")

    def await_message(self, pattern: str) -> re.Match[str]:
        with self._changed:
            self._changed.wait_for(
                lambda: self._ended or re.search(pattern, self.errors), PATIENCE_S
            )
            if found := re.search(pattern, self.errors):
                return found
        raise self.complaint(f"never said {pattern!r}")

    def await_address(self) -> str:
        return self.await_message(r"listening on (\S+)\n")[1]

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        os.set_blocking(self.stdin.fileno(), False)
        while rest:
            if not select.select([], [self.stdin], [], PATIENCE_S)[1]:
                raise self.complaint("stopped reading")
            rest = rest[os.write(self.stdin.fileno(), rest) :]

    def read(self, size: int = 1 << 20) -> bytes:
        """Gives `size` bytes of standard output, or fewer if it ends."""
        data = bytearray()
        while len(data) < size:
            if not select.select([self.stdout], [], [], PATIENCE_S)[0]:
                raise self.complaint("stopped writing")
            if not (part := os.read(self.stdout.fileno(), min(size - len(data), 1 << 16))):
                break
            data += part
        return bytes(data)

    def send_signal(self, number: int) -> None:
        # Until it is reaped, its id cannot pass to another process.
        if self._child.returncode is None:
            os.kill(self.pid, number)

    def wait(self, limit_s: float = PATIENCE_S) -> int:
        """Gives the exit status, or minus the signal."""
        if self._child.returncode is None:
            self._collector.join(limit_s)
            if self._collector.is_alive():
                raise self.complaint(f"still running after {limit_s} s")
            _, status, usage = os.wait4(self.pid, 0)
            self._child.returncode = os.waitstatus_to_exitcode(status)
            self.peak_resident_bytes = usage.ru_maxrss << 10
        return self._child.returncode

    def expect_exit(self, status: int, *patterns: str, limit_s: float = PATIENCE_S) -> None:
        if (actual := self.wait(limit_s)) != status:
            raise self.complaint(f"exit status {actual}, not {status}")
        # A sanitizer exits with 1, which may be the status that is expected.
        if re.search("Sanitizer|runtime error:", self.errors):
            raise self.complaint("a sanitizer objected")
        for pattern in patterns:
            self.await_message(pattern)

    def _collect(self) -> None:
        assert self._child.stderr
        while not self._ended:
            text = self._child.stderr.read(1 << 16).decode(errors="replace")
            with self._changed:
                self.errors += text
                self._ended = not text
                self._changed.notify_all()
