"""Dask's own checks of a comm backend, from where Dask is installed, and weft's further ones."""

import asyncio
import contextlib
import gc
import json
import random

import numpy
import pytest
from distributed.comm import CommClosedError, connect, listen
from distributed.comm.core import FatalCommClosedError
from distributed.comm.tests import test_comms as theirs
from distributed.protocol import to_serialize
from distributed.utils import get_ip
from distributed.utils_test import gen_test
from nodes import TRANSPORT

import weft
from weft.dask import _framing, _recycling

pytestmark = pytest.mark.usefixtures("own_network")
LOCAL = "weft://127.0.0.1"


@pytest.mark.parametrize(
    "address, listens, contact",
    [
        (LOCAL, ("127.0.0.1",), None),
        (LOCAL + ":3221", ("127.0.0.1", 3221), None),
        ("weft://0.0.0.0", ("0.0.0.0",), ()),
        ("weft://0.0.0.0:3222", ("0.0.0.0", 3222), (3222,)),
        ("weft://", ("0.0.0.0",), ()),
        ("weft://:3223", ("0.0.0.0", 3223), (3223,)),
        ("weft://[::1]", ("::1",), None),
    ],
)
@gen_test()
async def test_client_server(address, listens, contact):
    check_contact = None if contact is None else theirs.tcp_eq(get_ip(), *contact)
    await theirs.check_client_server(address, theirs.tcp_eq(*listens), check_contact)


@pytest.mark.parametrize(
    "name",
    [
        "comm_closed_implicit",
        "comm_closed_explicit",
        "many_listeners",
        "deserialize",
        "deserialize_roundtrip",
        "deserialize_eoferror",
    ],
)
@gen_test()
async def test_with_an_address(name):
    await getattr(theirs, f"check_{name}")(LOCAL)


@pytest.mark.parametrize("name", ["repr", "addresses"])
@gen_test()
async def test_with_a_pair(name):
    await getattr(theirs, f"check_{name}")(*await theirs.get_comm_pair(LOCAL))


@gen_test()
async def test_connect_timeout(caplog):
    await theirs.check_connect_timeout(LOCAL + ":44444")
    await asyncio.sleep(0.05)
    assert [each.message for each in caplog.records if each.name == "weft"] == []


@contextlib.asynccontextmanager
async def comms():
    accepted = asyncio.Queue()
    async with listen(LOCAL, accepted.put) as listener:
        near = await connect(listener.contact_address)
        far = await accepted.get()
        assert near.extra_info["transport"] == TRANSPORT
        yield near, far
        near.abort()
        far.abort()


@gen_test()
async def test_messages_of_every_size_keep_their_order_while_the_link_is_dropped():
    chance = numpy.random.default_rng(1)
    sizes = chance.choice([0, 10, 20_000, 1 << 17, 1 << 20], (60, 2))
    sent = [[chance.random(each) for each in both] for both in sizes]
    async with comms() as (near, far):
        for arrays in sent:
            await near.write([to_serialize(each) for each in arrays])
        closing = asyncio.create_task(near.close())
        for number, arrays in enumerate(sent):
            assert all(map(numpy.array_equal, await far.read(), arrays))
            if number % 10 == 0:
                far._channel.endpoint.drop_link()
        await closing
        with pytest.raises(CommClosedError):
            await far.read()
        assert far.closed() and far.extra_info["reconnects"] > 0


@gen_test()
async def test_a_reader_that_falls_behind_holds_little_and_loses_nothing():
    async with comms() as (near, far):
        for number in range(400):
            await near.write([number, bytes(500_000)])
        with pytest.raises(TimeoutError):
            await near._channel.endpoint.flush(timeout=0.5)
        assert len(far._channel._unread) < 250
        assert [(await far.read())[0] for _ in range(400)] == list(range(400))


@gen_test()
async def test_two_that_close_with_large_messages_unread_do_not_wait_for_each_other():
    async with comms() as both:
        for comm in both:
            await comm.write(to_serialize(numpy.zeros(1 << 20)))
        await asyncio.gather(*(comm.close() for comm in both))


@pytest.mark.parametrize("how", ["abort", "cancelled read", "garbage"])
@gen_test()
async def test_the_peer_learns_of_an_abrupt_end(how):
    async with listen(LOCAL, (accepted := asyncio.Queue()).put) as listener:
        near = await connect(listener.contact_address)
        far = await accepted.get()
        await near.write(to_serialize(numpy.zeros(1 << 20)))
        if how == "abort":
            near.abort()
        elif how == "cancelled read":
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(near.read(), 0.01)
        del near
        gc.collect()
        with pytest.raises(CommClosedError):
            while True:
                await far.read()


@gen_test()
async def test_a_busy_port_and_required_encryption_fail_as_on_tcp():
    async with listen(LOCAL, print) as listener:
        with pytest.raises(OSError, match="in use") as failed:
            await listen(listener.listen_address, print)
        assert failed.value.errno == 98
        with pytest.raises(RuntimeError, match="encryption required"):
            await connect(listener.listen_address, require_encryption=True)


@gen_test()
async def test_a_wrong_key_is_not_tried_again(monkeypatch):
    monkeypatch.setenv("WEFT_CFG_DOMAIN_AUTH_KEY", weft.generate_key())
    async with weft.AsyncRuntime(domain_auth_key=weft.generate_key()) as other:
        with pytest.raises(FatalCommClosedError):
            await connect("weft://" + other.listen("127.0.0.1:0"))


@gen_test()
async def test_garbage_from_a_peer_closes_the_comm_and_nothing_else():
    chance = random.Random(1)
    layouts = [b"[[1]", b"{}", b"[1]", b"[[-1]]", b"[[true]]", b"[[1e3]]", b"[" * 10**5, b"\xff"]
    layouts += [json.dumps([[2**power]]).encode() for power in (50, 64, 200)]
    garbage = [(2, each) for each in layouts] + [(1, chance.randbytes(size)) for size in range(20)]
    for id, data in [*garbage, (1, b"\x01" + bytes(7) + b"\xff" * 8)]:
        async with comms() as (near, far):
            await near._channel.endpoint.send(id, data)
            with pytest.raises(CommClosedError):
                await far.read()


def test_a_layout_gives_back_its_frames_and_keeps_an_arrays_shards_together():
    chance = random.Random(1)
    whole = memoryview(chance.randbytes(1 << 20))
    for _ in range(200):
        frames = [memoryview(chance.randbytes(chance.choice([0, 9, 70_000]))) for _ in range(4)]
        frames[2:2] = [whole[:500_000], whole[500_000:1_000_000], whole[1_000_000:]]
        layout, parts = _framing.lay_out(frames)
        buffers, landed = _framing.make_room(
            memoryview(layout), lambda size: memoryview(bytearray(size))
        )
        rest = memoryview(b"".join(parts))
        for buffer in buffers:
            buffer[:], rest = rest[: buffer.nbytes], rest[buffer.nbytes :]
        assert landed == frames and landed[2].obj is landed[4].obj is not landed[1].obj


@gen_test()
async def test_memory_is_used_again_only_when_its_last_view_has_gone(monkeypatch):
    monkeypatch.setattr(_recycling, "_KEEP_SECONDS", 0.05)
    memory = _recycling.Recycler()
    first = numpy.frombuffer(memory.take(8 << 20)[8:])[1:].view("u1")
    first[:] = 7
    second = memory.take(8 << 20)
    second[-1] = 8
    assert first[-1] == 7
    del first
    assert memory.take(8 << 20)[-1] == 7 and memory._spare
    await asyncio.sleep(0.1)
    del second
    assert not memory._spare
