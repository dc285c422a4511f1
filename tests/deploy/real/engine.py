"""The Docker engine of run-for-real's guest, for the tests that run there."""

import json
import subprocess
import sys
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

DEPLOY = Path(__file__).resolve().parents[3] / "deploy"
IMAGE = "localhost/weft"
PATIENCE_S = 240  # The processor is emulated.


class CommandFailed(AssertionError):
    pass


def read_yaml(name: str) -> Any:
    return yaml.safe_load((DEPLOY / name).read_text())


def run(*command: str | Path) -> str:
    """Gives both outputs of a command, which has to succeed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    said = done.stdout + done.stderr
    if done.returncode != 0:
        raise CommandFailed(f"{command}: exit status {done.returncode}; it said:\n{said}")
    return said


def eventually(attempt: Callable[[], object]) -> None:
    """Repeats `attempt` until no command or assertion in it fails."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            attempt()
            return
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def inspect(container: str) -> Any:
    return json.loads(run("docker", "inspect", container))[0]


def inside(container: str, *command: str) -> str:
    return run("docker", "exec", container, *command)


class ContainerTest(unittest.TestCase):
    def expect_confined(self, container: str) -> None:
        status = inside(container, "cat", "/proc/1/status")
        for line in (r"Uid:\t10001\t", r"CapBnd:\t0{16}", r"Seccomp:\t2"):
            self.assertRegex(status, line)
        for path in ("/tmp/file", "/etc/weft/file"):
            with self.assertRaisesRegex(CommandFailed, "Read-only file system"):
                inside(container, "touch", path)

    def expect_orderly_stop(self, container: str) -> None:
        run("docker", "stop", "--time", "30", container)
        self.assertEqual(inspect(container)["State"]["ExitCode"], 0)


def main() -> None:
    if "systemd.run=/command" not in Path("/proc/cmdline").read_text():
        sys.exit("only for run-for-real's guest")
    run("systemctl", "start", "docker")
    run("docker", "load", "--input", "/image.tar")
    unittest.main(verbosity=2)
