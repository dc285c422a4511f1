"""The asyncio form."""

import asyncio
import gc
import os
import weakref

import pytest
from nodes import LARGE, PATIENCE_S, TRANSPORT

import weft


def connected(test):
    async def run():
        async with weft.AsyncRuntime(transports=[TRANSPORT]) as server:
            async with weft.AsyncRuntime(transports=[TRANSPORT]) as client:
                async with client.connect(server.listen("127.0.0.1:0")) as peer:
                    await asyncio.wait_for(test(server, peer), PATIENCE_S)

    return lambda: asyncio.run(run())


@connected
async def test_an_operation_goes_wherever_a_coroutine_does(server, peer):
    server.on_call(1, lambda request: request.data)
    assert await peer.call(1, b"a") == b"a"
    assert await asyncio.create_task(peer.call(1, b"b")) == b"b"
    assert await asyncio.wait_for(peer.call(1, b"c"), PATIENCE_S) == b"c"
    words = [b"%d" % number * 100 for number in range(20_000)]
    assert await asyncio.gather(*(peer.call(1, word) for word in words)) == words
    async with server.allocate(LARGE, weft.Access.ALL) as region:
        await peer.put(b"x" * LARGE, region.descriptor)
        assert region.data[-1:] == b"x"


@connected
async def test_cancelling_a_task_cancels_its_operation_and_frees_its_buffer(server, peer):
    requests = asyncio.Queue()
    server.on_call(1, requests.put_nowait)
    calling = asyncio.create_task(peer.call(1))
    request = await requests.get()
    calling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calling
    while not request.cancelled:
        await asyncio.sleep(0.001)

    for has_started in (False, True):
        memory = bytearray(4)
        receiving = asyncio.create_task(server.receive(memory))
        if has_started:
            await asyncio.sleep(0)
        receiving.cancel()
        await asyncio.wait([receiving])
        assert receiving.cancelled()
        memory.clear()
    await peer.post(b"kept")
    assert server.probe().size == 4


@connected
async def test_calls_run_side_by_side_and_messages_in_turn(server, peer):
    barrier, steps = asyncio.Barrier(50), []

    async def meet(request):
        await barrier.wait()
        return request.data

    async def note(message):
        await asyncio.sleep(0.001 * (3 - message.data[0] % 4))
        steps.append(message.data[0])
        if message.data[0] == 5:
            raise ValueError("it must not stop the rest")

    server.on_call(1, meet)
    server.on_call(2, lambda request: bytes(steps))
    server.on_message(1, note)
    await asyncio.gather(*(peer.call(1) for _ in range(50)))
    for number in range(20):
        peer.send(1, bytes([number]))
    assert await peer.call(2) == bytes(range(20))


@connected
async def test_closing_finishes_the_messages_and_cancels_the_calls_that_are_left(server, peer):
    got, started = [], asyncio.Event()

    async def note(message):
        await asyncio.sleep(0.005)
        got.append(message.data[0])

    async def hang(request):
        started.set()
        await asyncio.Event().wait()

    server.on_message(1, note)
    server.on_call(1, hang)
    calling = peer.call(1)
    await started.wait()
    await asyncio.gather(*(peer.send(1, bytes([number])) for number in range(30)))
    receiving = asyncio.create_task(server.receive(bytearray(1)))
    await server.close(timeout=0.01)
    assert got == list(range(30))
    for ended in (calling, receiving):
        with pytest.raises(weft.Error):
            await ended


@connected
async def test_an_idle_loop_sleeps(server, peer):
    server.on_call(1, lambda request: b"")
    await peer.call(1)
    loop, passes = asyncio.get_running_loop(), []
    await asyncio.sleep(0.05)
    run_once = loop._run_once
    loop._run_once = lambda: (passes.append(1), run_once())
    await asyncio.sleep(0.2)
    del loop._run_once
    assert len(passes) < 20


def test_a_blocking_runtime_can_be_awaited_from_loops_that_come_and_go(pair):
    async def call():
        loops.append(weakref.ref(asyncio.get_running_loop()))
        return await pair.peer.call(1, b"x")

    loops = []
    descriptors = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        assert asyncio.run(call()) == b"x"
    gc.collect()
    assert not any(loop() for loop in loops)
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    with pytest.raises(TypeError, match="AsyncRuntime"):
        pair.server.on_call(2, call)


def test_an_await_ends_when_another_thread_closes_its_runtime():
    async def close_under_it():
        node = weft.Runtime()
        receiving = asyncio.create_task(node.receive(bytearray(1)))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        node.close()
        await asyncio.wait([receiving], timeout=PATIENCE_S)
        assert isinstance(receiving.exception(), weft.Closed)

    for _ in range(20):
        asyncio.run(close_under_it())


def test_closing_gives_up_a_message_handler_that_is_stuck_and_says_what_is_lost(pair, caplog):
    async def run():
        async with weft.AsyncRuntime(close_timeout=0.1) as node:
            node.on_message(1, asyncio.Queue(1).put)
            peer = pair.client.connect(node.listen("127.0.0.1:0"))
            await asyncio.gather(*(peer.send(1) for _ in range(10)))

    asyncio.run(asyncio.wait_for(run(), PATIENCE_S))
    assert "8 later items" in caplog.text
