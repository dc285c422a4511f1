"""A second network namespace, joined to this one by a veth pair, that mpirun takes for a host."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from process import PATIENCE_S, Process

NEAR, FAR = "192.0.2.1", "192.0.2.2"

# In place of ssh. A host of the same name would share the near one's session folder.
AGENT = """#!/bin/sh
shift
exec nsenter --target {holder} --net unshare --uts sh -c "hostname far && $*"
"""


def run(*command: str) -> None:
    subprocess.run(command, check=True, timeout=PATIENCE_S)


class TwoHosts:
    def __init__(self, holder: int, agent: Path) -> None:
        self.far_prefix = ("nsenter", "--target", str(holder), "--net")
        self._agent = agent

    def spread(self, ranks: int) -> tuple[str, ...]:
        """mpirun's arguments for half of the ranks on each."""
        hosts = f"{NEAR}:{ranks // 2},{FAR}:{ranks // 2}"
        sharing = ("--bind-to", "none", "--mca", "mpi_yield_when_idle", "1")
        return ("--host", hosts, "--mca", "plm_rsh_agent", str(self._agent), *sharing)


@contextlib.contextmanager
def two_hosts(folder: Path) -> Iterator[TwoHosts]:
    with Process(["unshare", "--net", "sh", "-c", "echo made >&2; exec cat"]) as holder:
        holder.await_message("made")
        agent = folder / "agent"
        agent.write_text(AGENT.format(holder=holder.pid))
        agent.chmod(0o755)
        hosts = TwoHosts(holder.pid, agent)
        run(*f"ip link add near type veth peer name far netns {holder.pid}".split())
        try:
            for prefix, name, address in (((), "near", NEAR), (hosts.far_prefix, "far", FAR)):
                run(*prefix, "ip", "address", "add", f"{address}/24", "dev", name)
                run(*prefix, "ip", "link", "set", name, "up")
                run(*prefix, "ip", "link", "set", "lo", "up")
            yield hosts
        finally:
            run("ip", "link", "delete", "near")
