"""Programs that others wrote, on the provider: on shared memory, or on TCP between two network
namespaces with a key. It runs in a network namespace of its own.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
import unittest
import urllib.request
from pathlib import Path
from socket import IPPROTO_TCP

from harness import TRANSPORT, CommandTest, full_only, main
from jobs import MPIRUN, break_links, on_weft, ranks_of
from process import PATIENCE_S, Process
from two_hosts import FAR, NEAR, run, two_hosts

BUILD = Path(os.environ["WEFT_BUILD"])
EXCHANGE = str(BUILD / "examples/mpi_exchange")
LONGEST_JOB_S = 240

# HPL's input: two lines of comment, and then one value a line. PTRANS has the last five.
HPL_VALUES = "HPL.out 8 1 {order} 1 80 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0"

across_hosts = unittest.skipIf(TRANSPORT != "tcp", "it needs two hosts")


class Programs(CommandTest):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))
        self.hosts = self.enterContext(two_hosts(self.folder)) if TRANSPORT == "tcp" else None
        self.settings = {"transports": TRANSPORT}
        if self.hosts:
            self.settings["key_file"] = self.key_file("job")

    def job(self, ranks, *command):
        placement = self.hosts.spread(ranks) if self.hosts else ()
        arguments = ("-np", str(ranks), *placement, *on_weft(BUILD, **self.settings))
        output = self.enterContext((self.folder / "output").open("wb"))
        job = self.enterContext(Process([*MPIRUN, *arguments, *command], stdout=output))
        self.addCleanup(self.stop, job)
        return job

    @staticmethod
    def stop(job):
        """Only an mpirun that is asked to stop takes its ranks along."""
        job.send_signal(signal.SIGTERM)
        job.wait()

    def output_of(self, job):
        job.expect_exit(0, limit_s=LONGEST_JOB_S)
        return (self.folder / "output").read_text() + job.errors

    def ping_pong(self, port, mode, prefix, host, *flags):
        variables = {f"WEFT_CFG_{key.upper()}": value for key, value in self.settings.items()}
        environment = {**os.environ, **variables, "FI_PROVIDER_PATH": f"{BUILD}/lib/libfabric"}
        command = ("fi_pingpong", "-p", "weft", "-e", "rdm", "-m", mode, "-c", "-I", "5", *flags)
        server = self.enterContext(Process([*command, "-B", str(port)], environment=environment))
        deadline = time.monotonic() + PATIENCE_S
        while not subprocess.check_output(["ss", "-Hltn", f"sport = {port}"]):
            self.assertLess(time.monotonic(), deadline)
        client = Process([*prefix, *command, "-P", str(port), host], environment=environment)
        self.enterContext(client)
        self.assertRegex(client.read().decode(), r"\n1m +5 +=5 ")
        client.expect_exit(0)
        server.expect_exit(0)

    def test_fi_pingpong_checks_its_data_at_every_size(self):
        prefix, host = (self.hosts.far_prefix, NEAR) if self.hosts else ((), "127.0.0.1")
        for port, mode in enumerate(("msg", "tagged"), start=4000):
            self.ping_pong(port, mode, prefix, host)

    def test_fi_pingpong_runs_on_ipv6(self):
        self.settings["interface"] = "::1"
        self.ping_pong(4100, "tagged", (), "::1", "-6")

    def test_netpipe_passes_its_integrity_check(self):
        # As usual; with receives posted first; synchronous; and from any source.
        for flags in ((), ("-a",), ("-S",), ("-z",)):
            job = self.job(2, "NPopenmpi", "-i", "-n", "3", "-u", "4194304", *flags)
            said = self.output_of(job)
            self.assertGreater(said.count("Integrity check passed"), 30)
            self.assertNotIn("failed", said)

    @full_only
    def test_a_sample_of_scalapacks_tests_passes(self):
        (tests,) = Path("/usr/lib").glob("*/scalapack/openmpi-tests")
        for name, data in (("xdlu", "LU"), ("xzqr", "QR"), ("xsllt", "LLT"), ("xdinv", "INV")):
            # Condition estimates are left out: their ranks can disagree and hang, on any link.
            cases = re.sub(r"(?m)^T(?=\s.*Cond)", "F", (tests / f"{data}.dat").read_text())
            (self.folder / f"{data}.dat").write_text(cases)
            said = self.output_of(self.job(4, str(tests / name)))
            self.assertRegex(said, r"[1-9]\d* tests completed and passed residual checks")
            self.assertNotRegex(said, r"[1-9]\d* tests completed and failed|FAILED")

    @full_only
    def test_hpcc_passes_its_verification_while_the_links_are_reset_100_times(self):
        report = self.folder / "hpccoutf.txt"
        resets, order = 0, 600
        while resets < 100:  # If a job ends before that, the next is larger.
            values = HPL_VALUES.format(order=order).replace(" ", "\n")
            (self.folder / "hpccinf.txt").write_text(f"\n\n{values}\n")
            report.unlink(missing_ok=True)
            job, resets, order = self.job(4, "hpcc"), 0, order * 3 // 2
            deadline = time.monotonic() + LONGEST_JOB_S
            while resets < 100 and not job.has_ended():
                self.assertLess(time.monotonic(), deadline)
                resets += break_links(ranks_of(job.pid, "hpcc")) > 0
                time.sleep(0.01)  # The pace of the faults.
            self.output_of(job)
            self.assertGreater(resets, 0)
            results = report.read_text()
            self.assertIn("\nSuccess=1\n", results)
            self.assertIn("\nMPIRandomAccess_Errors=0\n", results)
            self.assertRegex(results, r"1 tests completed and passed residual checks,")
            self.assertNotRegex(results, r"[1-9]\d* tests completed and failed|FAILED")

    def test_each_rank_serves_metrics_that_show_its_link_resuming(self):
        self.settings["metrics_address"] = "127.0.0.1:9400"
        job = self.job(4, EXCHANGE)
        job.await_message("exchanging")
        self.assertGreater(break_links(ranks_of(job.pid, "mpi_exchange")), 0)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        lost = re.compile(rf'^weft_links_lost_total{{.*transport="{TRANSPORT}".*}} [1-9]', re.M)
        deadline = time.monotonic() + PATIENCE_S
        for port in (9400, 9401):
            while not lost.search(direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()):
                self.assertLess(time.monotonic(), deadline)
        job.stdin.close()
        self.assertIn("with 0 wrong blocks", self.output_of(job))

    @across_hosts
    def test_without_a_key_a_job_on_two_hosts_says_what_to_set(self):
        del self.settings["key_file"]
        for more in ({}, {"interface": f"{FAR}/24"}):
            self.settings |= more
            job = self.job(2, EXCHANGE)
            self.assertNotEqual(job.wait(), 0)
            self.assertIn("WEFT_CFG_KEY_FILE", job.errors)

    @across_hosts
    def test_a_job_whose_session_ends_fails_and_does_not_hang(self):
        self.settings |= {"session_timeout": "2s", "link_timeout": "500ms"}
        job = self.job(2, EXCHANGE)
        job.await_message("exchanging")
        # weft's ports alone, so that mpirun still hears from the far host.
        for prefix in ((), self.hosts.far_prefix):
            listeners = subprocess.check_output([*prefix, "ss", "-Hltnp"], text=True)
            for port in re.findall(r"192\.0\.2\.\d:(\d+) .*mpi_exchange", listeners):
                for side in ("sport", "dport"):
                    matching = ("ipproto", str(IPPROTO_TCP), side, port)
                    run("ip", "rule", "add", "pref", "9", *matching, "blackhole")
                    self.addCleanup(run, "ip", "rule", "delete", "pref", "9")
        self.assertNotEqual(job.wait(), 0)
        self.assertRegex(job.errors, "weft: the session with .* has ended")
        self.assertNotIn("Segmentation fault", job.errors)

    @across_hosts
    def test_a_job_whose_ranks_have_different_keys_ends_with_the_reason(self):
        other = f"WEFT_CFG_KEY_FILE={self.key_file('other')}"
        script = f'[ "$OMPI_COMM_WORLD_RANK" = 0 ] || export {other}; exec {EXCHANGE}'
        job = self.job(2, "sh", "-c", script)
        self.assertNotEqual(job.wait(), 0)
        self.assertRegex(job.errors, "weft: the session with .* has ended.*key")
        self.assertNotIn("Segmentation fault", job.errors)

    @full_only
    @across_hosts
    def test_the_demonstration_finishes_on_weft_alone(self):
        script = Path(__file__).parents[2] / "examples/mpi/cut_twice.py"
        command = [sys.executable, "-B", str(script), str(BUILD), "--limit-s", "2"]
        demo = self.enterContext(Process(command))
        stock, weft = demo.read().decode().split("On weft")
        demo.expect_exit(0)
        self.assertRegex(stock, r"reset [1-9].*\n.*the job (hung|failed)")
        self.assertRegex(weft, r"reset [1-9].*\n.*the job finished \d+ rounds with 0 wrong")


if __name__ == "__main__":
    run("ip", "link", "set", "lo", "up")
    main()
