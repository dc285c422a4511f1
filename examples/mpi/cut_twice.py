"""Runs an MPI job twice, and resets the TCP connections between its ranks in the middle: first on
Open MPI's own TCP, and then on weft. The exit status is 0 if the job finished on weft.
"""

import argparse
import os
import subprocess
import sys
import threading
from pathlib import Path

from jobs import MPIRUN, STOCK_TCP, break_links, on_weft, ranks_of

PROGRAM = "mpi_exchange"
START_LIMIT_S = 120.0


def run_and_cut(build: Path, arguments: tuple[str, ...], limit_s: float) -> bool:
    """Whether the job finished."""
    command = [*MPIRUN, "-np", "4", *arguments, str(build / "examples" / PROGRAM)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        assert job.stderr
        watchdog = threading.Timer(START_LIMIT_S, job.terminate)
        watchdog.start()
        said = ""
        while "exchanging" not in said and (line := job.stderr.readline()):
            said += line
        watchdog.cancel()
        ends = break_links(ranks_of(job.pid, PROGRAM))
        if ends == 0:
            job.terminate()
            sys.exit(f"The job has no connection that can be reset. It said:\n{said}")
        print(f"  reset {(ends + 1) // 2} connections between its 4 ranks")
        try:
            said = job.communicate(timeout=limit_s)[1]
        except subprocess.TimeoutExpired:
            job.terminate()  # mpirun then ends its ranks.
            job.communicate()
            print(f"  the job hung, and was stopped after {limit_s:g} s")
            return False
    if job.returncode != 0:
        print(f"  the job failed with exit status {job.returncode}")
        return False
    print(f"  the job {said.strip().splitlines()[-1]}")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="weft's build folder")
    parser.add_argument("--limit-s", type=float, default=10, help="for a job after its reset")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if not os.access(build / "examples" / PROGRAM, os.X_OK):
        parser.error(f"{build} has no examples/{PROGRAM}; examples/mpi/demo builds it")
    print("On Open MPI's own TCP:", flush=True)
    run_and_cut(build, STOCK_TCP, arguments.limit_s)
    print("On weft, over TCP:", flush=True)
    return 0 if run_and_cut(build, on_weft(build, transports="tcp"), START_LIMIT_S) else 1


if __name__ == "__main__":
    sys.exit(main())
