"""The programs that compare_python measures. A server prints its address, and a client one figure.

    python_programs.py NAME TRANSPORT COUNT [ADDRESS]
"""

import asyncio
import collections
import os
import signal
import sys
import time

import numpy
import zmq
import zmq.asyncio

import weft

PING = b"8 bytes."
ARRAY_BYTES = 64 << 20
CHUNK_BYTES = 128 << 20  # The size that Dask gives the chunks of an array by default.


def timed(step, count):
    """The mean seconds of a step, after a tenth as many to warm up."""
    for _ in range(count // 10 + 1):
        step()
    start = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - start) / count


async def timed_async(step, count):
    for _ in range(count // 10 + 1):
        await step()
    start = time.perf_counter()
    for _ in range(count):
        await step()
    return (time.perf_counter() - start) / count


def weft_blocking(transport, count, address):
    with weft.Runtime(transports=[transport]) as node:
        if address:
            peer = node.connect(address)
            return timed(lambda: peer.call(1, PING).wait(), count)
        node.on_call(1, lambda request: request.data)
        print(node.listen("127.0.0.1:0"), flush=True)
        signal.pause()


async def weft_asyncio(transport, count, address):
    async with weft.AsyncRuntime(transports=[transport]) as node:
        if address:
            peer = node.connect(address)
            return await timed_async(lambda: peer.call(1, PING), count)
        node.on_call(1, lambda request: request.data)
        print(node.listen("127.0.0.1:0"), flush=True)
        await asyncio.Event().wait()


def zmq_socket(context, transport, address):
    """PAIR is the least that ZeroMQ can do for a round trip."""
    socket = context.socket(zmq.PAIR)
    if address:
        socket.connect(address)
    else:
        socket.bind("tcp://127.0.0.1:*" if transport == "tcp" else f"ipc://@weft-{os.getpid()}")
        print(socket.last_endpoint.decode(), flush=True)
    return socket


def zmq_blocking(transport, count, address):
    socket = zmq_socket(zmq.Context(), transport, address)
    if address:
        return timed(lambda: (socket.send(PING), socket.recv()), count)
    while True:
        socket.send(socket.recv())


async def zmq_asyncio(transport, count, address):
    socket = zmq_socket(zmq.asyncio.Context(), transport, address)

    async def round_trip():
        await socket.send(PING)
        await socket.recv()

    if address:
        return await timed_async(round_trip, count)
    while True:
        await socket.send(await socket.recv())


def weft_array(transport, count, address):
    """As `weft bench --test tagged`: two are under way, from one array into another."""
    array = numpy.ones(ARRAY_BYTES // 8)
    with weft.Runtime(transports=[transport]) as node:
        if address:
            peer = node.connect(address)
            sending = [peer.post(array, tag=1)]
            return timed(
                lambda: (sending.append(peer.post(array, tag=1)), sending.pop(0).wait()), count
            )
        receiving = [node.receive(array, tag=1)]
        print(node.listen("127.0.0.1:0"), flush=True)
        while True:
            receiving.append(node.receive(array, tag=1))
            receiving.pop(0).wait()


def on_cluster(protocol, measure):
    from distributed import Client, LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(protocol=protocol, **settings) as cluster, Client(cluster) as client:
        return measure(client, *client.scheduler_info()["workers"])


def dask_arrays(protocol, count, _, kept=1):
    """The seconds from submitting a task until it has run, with its array on the other worker."""

    def measure(client, holder, taker):
        def make(seed):
            return numpy.random.default_rng(seed).random(CHUNK_BYTES // 8)

        # In a virtual machine, a page that has long been free costs a fault in the hypervisor too.
        numpy.ones(2 * (count + 2) * CHUNK_BYTES // 8)
        seconds, arrays = [], collections.deque(maxlen=kept)
        for seed in range(count + 2):
            array = client.submit(make, seed, workers=[holder])
            arrays.append(array)
            client.submit(len, array, workers=[holder], pure=False).result()
            start = time.perf_counter()
            client.submit(len, array, workers=[taker], pure=False).result()
            seconds.append(time.perf_counter() - start)
        return sum(seconds[2:]) / count

    return on_cluster(protocol, measure)


def dask_kept_arrays(protocol, count, _):
    return dask_arrays(protocol, count, _, kept=None)


def dask_tasks(protocol, count, _):
    return on_cluster(
        protocol,
        lambda client, *_: timed(lambda: client.submit(abs, 1, pure=False).result(), count),
    )


def main(name, transport, count, address=None):
    figure = globals()[name](transport, int(count), address)
    print(asyncio.run(figure) if asyncio.iscoroutine(figure) else figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
