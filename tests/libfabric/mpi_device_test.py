"""An MPI job that loses its RDMA device, under rdma-vm --wire."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CommandTest, full_only, main
from jobs import MPIRUN, on_weft
from process import Process
from wired import add, packets_sent, remove

BUILD = Path(os.environ["WEFT_BUILD"])
SLOW_START_S = 240


def rank_on(interface, device):
    """The arguments of mpirun for one rank at one end of the wire."""
    own = (f"WEFT_CFG_INTERFACE={interface}", f"WEFT_CFG_DEVICES={device}")
    return ("-np", "1", "env", *own, str(BUILD / "examples/mpi_exchange"))


def tcp_segments_sent():
    """By the whole guest, where little but the job sends any."""
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(values[names.index("OutSegs")])


def await_growth(job, count, amount, complaint):
    goal, deadline = count() + amount, time.monotonic() + SLOW_START_S
    while count() < goal:
        if job.has_ended() or time.monotonic() > deadline:
            raise job.complaint(complaint)
        time.sleep(0.1)


class RemovedDevice(CommandTest):
    @full_only
    def test_the_job_goes_on_over_tcp_and_gets_the_right_result(self):
        settings = {"key_file": self.key_file("job"), "session_timeout": "120s"}
        weft = on_weft(BUILD, transports="verbs,tcp", **settings)
        command = [*MPIRUN, *weft, *rank_on("net0", "rxe0"), ":", *weft, *rank_on("far0", "rxe2")]
        self.addCleanup(add, "rxe0")
        # libfabric's verbs provider opens every device as it loads, so the removal of a Soft-RoCE
        # device returns only when the job has ended.
        threads = self.enterContext(ThreadPoolExecutor())
        job = self.enterContext(Process(command))
        await_growth(job, lambda: packets_sent("rxe0"), 2000, "never used the device")
        removal = threads.submit(remove, "rxe0")
        await_growth(job, tcp_segments_sent, 3000, "never went on over TCP")
        job.stdin.close()  # Twenty more rounds follow.
        job.expect_exit(0, "with 0 wrong blocks", limit_s=SLOW_START_S)
        removal.result()


if __name__ == "__main__":
    if not os.path.exists("/wire"):
        print("skipped: it changes devices, so it runs only under tests/vm/rdma-vm --wire")
        sys.exit(77)
    main()
