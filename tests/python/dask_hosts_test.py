"""Dask's own commands, with a worker on another host: a network namespace behind a veth pair."""

import contextlib
import os
import subprocess
import sys
import time

import numpy
from distributed import Client
from nodes import PATIENCE_S, eventually

import weft


def ip(*words, inside=()):
    subprocess.run([*inside, "ip", *" ".join(words).split()], check=True)


def test_a_worker_on_another_host_outlives_an_outage_and_is_missed_soon_when_it_dies(
    own_network, monkeypatch
):
    monkeypatch.setenv("WEFT_CFG_DOMAIN_AUTH_KEY", weft.generate_key())
    monkeypatch.setenv("WEFT_CFG_TRANSPORTS", "tcp")
    monkeypatch.setenv("WEFT_CFG_LINK_TIMEOUT", "500ms")
    monkeypatch.setenv("WEFT_CFG_SESSION_TIMEOUT", "10m")
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        host = start("unshare", "--net", "sh", "-c", "echo; exec sleep 600", stdout=subprocess.PIPE)
        host.stdout.readline()
        there = ("nsenter", f"--net=/proc/{host.pid}/ns/net")
        ip(f"link set far netns {host.pid}")
        for line in ("address add 192.0.2.2/24 dev far", "link set far up", "link set lo up"):
            ip(line, inside=there)

        dask = (sys.executable, "-m", "dask")
        start(*dask, "scheduler", "--protocol", "weft", "--no-dashboard")
        address = "weft://192.0.2.1:8786"
        worker = start(*there, *dask, "worker", address, "--no-nanny", "--no-dashboard")
        client = stack.enter_context(Client(address, timeout=PATIENCE_S))
        client.wait_for_workers(1)
        [(name, pid)] = client.run(os.getpid).items()
        assert name.startswith("weft://192.0.2.2:") and pid == worker.pid
        assert client.scheduler_comm.comm.extra_info["encrypted"]

        ip("link set near down")
        ones = client.submit(numpy.ones, 1 << 20)
        time.sleep(2)  # The outage.
        ip("link set near up")
        assert ones.result(PATIENCE_S).sum() == 1 << 20
        assert client.run(lambda dask_worker: dask_worker.batched_stream.comm.extra_info)[name][
            "reconnects"
        ]

        worker.kill()
        eventually(lambda: not client.nthreads())  # Long before the session's time-out.
