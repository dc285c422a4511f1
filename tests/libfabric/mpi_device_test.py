"""An MPI job that loses its RDMA device, under rdma-vm --wire."""

import os
import sys
import time
from pathlib import Path

from devices_test import add, packets_sent, remove
from harness import CommandTest, full_only, main
from jobs import MPIRUN, on_weft
from process import Process

BUILD = Path(os.environ["WEFT_BUILD"])
SLOW_START_S = 240


class RemovedDevice(CommandTest):
    @full_only
    def test_the_job_goes_on_over_tcp_and_gets_the_right_result(self):
        weft = on_weft(BUILD, transports="verbs,tcp", devices="rxe0", session_timeout="120s")
        command = [*MPIRUN, "-np", "2", *weft, str(BUILD / "examples/mpi_exchange")]
        before = packets_sent("rxe0")
        job = self.enterContext(Process(command))
        deadline = time.monotonic() + SLOW_START_S
        while packets_sent("rxe0") < before + 2000:
            if job.has_ended() or time.monotonic() > deadline:
                raise job.complaint("never used the device")
            time.sleep(0.1)
        self.addCleanup(add, "rxe0")
        remove("rxe0")
        job.stdin.close()  # Twenty more rounds follow.
        job.expect_exit(0, "with 0 wrong blocks", limit_s=SLOW_START_S)


if __name__ == "__main__":
    if not os.path.exists("/wire"):
        print("skipped: it changes devices, so it runs only under tests/vm/rdma-vm --wire")
        sys.exit(77)
    main()
