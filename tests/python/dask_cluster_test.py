"""Clusters of real processes, whose connections are reset from outside."""

import os
import signal
import threading
import time

import dask.array
import dask.bag
import numpy
import pytest
from distributed import Client, LocalCluster
from jobs import break_links
from nodes import eventually

pytestmark = pytest.mark.usefixtures("own_network")


@pytest.fixture
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(protocol="weft", **settings) as cluster, Client(cluster) as made:
        yield made


def workers_of(client):
    return client.run(lambda dask_worker: (dask_worker.id, os.getpid()))


class Resetter(threading.Thread):
    """Resets all connections among the client, the scheduler, the nannies and the workers."""

    def __init__(self, client, rounds):
        super().__init__()
        self.processes = [os.getpid(), *(pid for _, pid in workers_of(client).values())]
        self.left = rounds

    def run(self):
        while self.left > 0:
            # A round counts once most of the cluster's links are back to be broken.
            self.left -= break_links(self.processes) >= 6
            time.sleep(0.02)


def test_a_shuffle_is_right_with_the_same_workers_while_all_connections_are_reset_100_times(client):
    before = workers_of(client)
    numbers = numpy.random.default_rng(1).random((2400, 2400))
    rows = dask.array.from_array(numbers, chunks=(300, 2400)).persist()
    resetter = Resetter(client, 100)
    resetter.start()
    shuffles = 0
    while resetter.is_alive():
        shuffles += 1
        shuffled = (rows + shuffles).rechunk((2400, 600)).T.rechunk((300, 2400))
        assert numpy.array_equal(shuffled.compute(), (numbers + shuffles).T)
    assert resetter.left == 0 and workers_of(client) == before
    assert all(
        client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total).values()
    )
    streams = client.run(
        lambda dask_worker: dask_worker.batched_stream.comm.extra_info["reconnects"]
    )
    assert min(streams.values()) >= 50


def test_other_jobs_are_right_too_and_a_killed_worker_is_missed_at_once(client):
    class Counter:
        count = 0

        def add(self):
            self.count += 1
            return self.count

    before = workers_of(client)
    resetter = Resetter(client, 30)
    resetter.start()
    counter, calls = client.submit(Counter, actor=True).result(), 0
    while resetter.is_alive():
        calls += 1
        assert counter.add().result() == calls
        scattered = client.scatter(numpy.arange(1 << 20) + calls, broadcast=True)
        assert client.submit(numpy.max, scattered).result() == (1 << 20) - 1 + calls
        groups = dask.bag.range(100, npartitions=4).groupby(lambda each: each % 3, shuffle="tasks")
        assert sorted(len(members) for _, members in groups.compute()) == [33, 33, 34]
    assert workers_of(client) == before

    address, (_, pid) = before.popitem()
    killed_at = time.monotonic()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: address not in client.cluster.scheduler.workers)
    assert time.monotonic() - killed_at < 20, "it took the session's time-out"
    assert client.submit(abs, -1).result() == 1
