"""Each operation, in its blocking form."""

import concurrent.futures
import datetime
import gc
import logging
import os
import pickle
import random
import threading

import numpy
import pytest
from nodes import LARGE, PATIENCE_S, Collector, Pair, eventually

import weft


def test_messages_arrive_once_and_in_order_while_the_link_is_dropped(pair):
    chance = random.Random(1)
    sent = [chance.randbytes(chance.choice([0, 8, 65519, 65520, 65536, LARGE])) for _ in range(200)]
    got = Collector()
    pair.server.on_message(7, got)
    for number, data in enumerate(sent):
        sending = pair.peer.send(7, data)
        if number % 20 == 10:
            sending.wait()
            pair.peer.drop_link()
    for data in sent:
        message = got.next()
        assert (message.id, message.data, message.endpoint) == (7, data, pair.back)
    assert pair.peer.info().reconnects >= 9


def test_a_call_has_metadata_and_a_deadline_and_may_be_answered_later(pair):
    held = Collector()
    pair.server.on_call(2, held)
    calling = pair.peer.call(2, b"ask", timeout=1000, metadata={"Tenant": "blü"})
    request = held.next()
    assert (request.id, request.data, request.metadata) == (2, b"ask", {"tenant": "blü"})
    assert 900 < request.time_left < 1100 and not request.cancelled and not calling.done()
    request.reply([b"one ", bytearray(b"two")])
    assert calling.wait() == calling.wait() == b"one two"
    with pytest.raises(weft.InvalidArgument, match="answered already"):
        request.reply(b"")


def test_each_way_that_a_call_fails_has_its_exception(pair, caplog):
    pair.server.on_call(2, lambda request: request.fail("no such key", status=404))
    pair.server.on_call(3, lambda request: {}["missing"])
    pair.server.on_call(4, lambda request: None)
    pair.server.on_call(5, lambda request: "text")
    pair.server.on_call(6, lambda request: exit(1))
    for id, kind, words in (
        (2, weft.RemoteError, "no such key"),
        (3, weft.RemoteError, "KeyError"),
        (4, weft.Rejected, "request"),
        (5, weft.RemoteError, "not a buffer"),
        (6, weft.RemoteError, "SystemExit"),
        (7, weft.NoHandler, "handler"),
    ):
        with pytest.raises(kind, match=words) as failed:
            pair.peer.call(id).wait()
        assert failed.value.status == (404 if id == 2 else 0)
    assert any(each.exc_info and each.exc_info[0] is KeyError for each in caplog.records)
    pair.server.on_call(1, None)
    with pytest.raises(weft.NoHandler):
        pair.peer.call(1).wait()


def test_a_time_out_is_a_timeout_error_that_says_whether_it_was_sent_and_survives_pickling(pair):
    held = Collector()
    pair.server.on_call(2, held)
    with pytest.raises(TimeoutError) as failed:
        pair.peer.call(2, timeout=0.3).wait()
    request = held.next()
    eventually(lambda: request.cancelled)
    for error in (failed.value, pickle.loads(pickle.dumps(failed.value))):
        assert isinstance(error, weft.OutcomeUnknown) and isinstance(error, weft.TimedOut)
        assert (error.code, error.cause, str(error)) == (
            "outcome_unknown",
            "timed_out",
            str(failed.value),
        )


def test_every_code_with_every_cause_makes_an_exception():
    from weft._errors import _CLASSES, make_error

    for code, kind in (*_CLASSES.items(), ("of_a_later_release", weft.Error)):
        for cause in (None, *_CLASSES):
            made = make_error(code, "text", cause)
            assert isinstance(made, kind) and str(made) == "text"


def test_dialling_nobody_fails_fast_if_asked(pair):
    pair.server.stop_listening(pair.address)
    with pytest.raises(weft.NotSent):
        pair.client.connect(pair.address).call(1, fail_fast=True).wait()
    with pytest.raises(weft.AddressInUse):
        pair.server.listen(pair.client.listen("127.0.0.1:0"))


def test_receives_match_by_tag_and_can_be_probed_and_claimed(pair):
    pair.peer.post(b"plain", remote_data=9).wait()
    pair.peer.post(b"first", tag=0x101).wait()
    pair.peer.post(b"second!", tag=2**64 - 1, confirm=False).wait()
    into = bytearray(8)
    assert pair.server.receive(into, tag=2**64 - 1).wait().size == 7 and into[:7] == b"second!"
    assert pair.back.probe(tag=0x100, ignore=0xFF) == weft.Receipt(
        pair.back, 5, 0x101, None, 0, False
    )
    claimed = pair.server.claim(tag=0x101)
    assert pair.server.probe(tag=0x101) is None and claimed.receipt.size == 5
    assert claimed.receive(into).wait().tag == 0x101 and into[:5] == b"first"
    receipt = pair.back.receive(bytearray(2), allow_truncation=True).wait()
    assert (receipt.remote_data, receipt.overflow) == (9, 3)

    pair.peer.post(b"too long").wait()
    with pytest.raises(weft.Truncated):
        pair.back.receive(bytearray(2)).wait()
    waiting = pair.server.receive(into)
    waiting.cancel()
    with pytest.raises(weft.Cancelled):
        waiting.wait()


def test_puts_gets_and_atomics_reach_an_array(pair):
    array = numpy.zeros(LARGE, dtype=numpy.int64)
    with pair.server.register(array, weft.Access.ALL) as region:
        theirs = pickle.loads(pickle.dumps(weft.Descriptor(bytes(region.descriptor))))
        assert (theirs, theirs.length, theirs.access) == (
            region.descriptor,
            array.nbytes,
            weft.Access.ALL,
        )
        pair.peer.put(numpy.arange(LARGE - 1), theirs, 8)
        copy = numpy.empty_like(array)
        pair.peer.get(copy, theirs, fence=True).wait()
        assert (copy[1:] == numpy.arange(LARGE - 1)).all()
        for op, value, word, before in (
            ("add", 12, "uint64", 0),
            ("and", 6, "uint64", 12),
            ("or", 3, "uint32", 4),
            ("xor", 1, "uint32", 7),
            ("max", -1, "int64", 6),
            ("min", -2, "int32", 6),
            ("swap", 40, "int32", -2),
        ):
            assert pair.peer.atomic(op, theirs, 0, value, word=word).wait() == before
        assert [pair.peer.compare_swap(theirs, 0, each, 2).wait() for each in (41, 40)] == [40, 40]
        assert array[0] == 2
        with pytest.raises(weft.AccessError):
            pair.peer.get(copy, theirs, 8).wait()
    with pytest.raises(weft.AccessError):
        pair.peer.put(b"late", theirs).wait()


def test_transfers_and_grants_take_their_ranges_as_arrays(pair):
    region = pair.server.allocate(1 << 20, weft.Access.REMOTE_READ)
    pages = numpy.frombuffer(region.data, numpy.uint8).reshape(-1, 1024)
    pages[:] = numpy.arange(1024).reshape(-1, 1) % 251
    order = numpy.random.default_rng(1).permutation(1024)[:500]
    mine = numpy.zeros((500, 1024), numpy.uint8)
    columns = [numpy.arange(500) * 1024, order * 1024, numpy.full(500, 1024)]
    for ranges in (
        numpy.stack(columns, axis=1),
        numpy.array(columns, numpy.uint32).T,
        list(zip(*columns)),
    ):
        mine[:] = 0
        pair.peer.run(pair.client.prepare_get(mine, region.descriptor, ranges)).wait()
        assert (mine == pages[order]).all()

    told = Collector()
    pair.server.on_message(2, told)
    with region.grant(
        pair.back, numpy.array([[2048, 2], [0, 2]]), weft.Access.REMOTE_WRITE
    ) as grant:
        transfer = pair.client.prepare_put(
            b"abcd", [region.descriptor, grant.descriptor], [(0, 0, 4, 1)]
        )
        pair.peer.run(transfer, notify=2, notification=b"landed").wait()
        assert (told.next().data, transfer.size) == (b"landed", 4)
        assert (bytes(pages[2, :2]), bytes(pages[0, :2])) == (b"ab", b"cd")
    with pytest.raises(weft.AccessError):
        pair.peer.run(transfer).wait()


@pytest.mark.parametrize(
    "ranges, kind, words",
    [
        ([(0, 0, 1), (0, 0)], weft.InvalidArgument, "range 1"),
        ([(0, 0, 1.5)], weft.InvalidArgument, "range 0"),
        ([(0, 0, 1), (0, -1, 1)], weft.InvalidArgument, "range 1.*negative"),
        ([(0, 0, 1), (8, 0, 1)], weft.AccessError, "range 1.*local"),
        ([(0, 4096, 1)], weft.AccessError, "range 0"),
        (numpy.zeros((2, 3)), weft.InvalidArgument, "float64"),
        (numpy.zeros(3, int), weft.InvalidArgument, "shape"),
        (numpy.broadcast_to(0, (10**9, 3)), weft.LimitReached, "1,500,000"),
    ],
)
def test_a_wrong_range_is_named(pair, ranges, kind, words):
    theirs = pair.server.allocate(4096, weft.Access.ALL).descriptor
    with pytest.raises(kind, match=words):
        pair.client.prepare_get(bytearray(8), theirs, ranges)


def test_a_wrong_argument_is_named(pair):
    theirs = pair.server.allocate(4096, weft.Access.ALL).descriptor
    for mistake, kind, words in (
        (lambda: pair.peer.send(65536), ValueError, "id must be from 0 to 65535"),
        (lambda: pair.peer.send("one"), TypeError, "id must be an integer"),
        (lambda: pair.peer.call(1, timeout=-1), ValueError, "timeout"),
        (lambda: pair.peer.call(1, timeout=float("nan")), ValueError, "timeout"),
        (lambda: pair.peer.call(1, metadata={"a b": "c"}), ValueError, "key"),
        (lambda: pair.peer.post(b"", tag=-1), ValueError, "tag"),
        (lambda: pair.peer.put(b"", bytes(theirs)), TypeError, "weft.Descriptor"),
        (lambda: pair.peer.atomic("sub", theirs, 0, 1), ValueError, "op must be one of"),
        (
            lambda: pair.peer.atomic("add", theirs, 0, 2**32, word="uint32"),
            ValueError,
            "4294967295",
        ),
        (lambda: pair.peer.lend(1, b"x"), TypeError, "weft.Region"),
        (lambda: pair.peer.run(None), TypeError, "weft.Transfer"),
        (lambda: pair.client.connect(("host", 1)), TypeError, "address must be a str"),
        (lambda: pair.client.close(timeout=-1), ValueError, "timeout"),
        (lambda: pair.server.on_call(2, 3), TypeError, "callable"),
        (lambda: pair.server.allocate(8, 15), TypeError, "weft.Access"),
        (lambda: pair.client.connect("no port"), ValueError, "no port"),
        (lambda: weft.Descriptor(b"short"), weft.Error, "descriptor"),
        (lambda: weft.Runtime(sesion_timeout=1), ValueError, "sesion_timeout"),
        (lambda: weft.Runtime(threads="host_turned"), ValueError, "threads"),
        (lambda: weft.AsyncRuntime(), RuntimeError, "coroutine"),
    ):
        with pytest.raises(kind, match=words):
            mistake()


def test_options_come_from_code_a_file_and_the_environment(tmp_path, monkeypatch):
    (tmp_path / "cluster.key").write_text(weft.generate_key() + "\n")
    (tmp_path / "cluster.key").chmod(0o600)
    (tmp_path / "weft.toml").write_text('key_file = "cluster.key"\r\nname = "from a file"\r\n')
    monkeypatch.setenv("WEFT_CFG_NAME", "from the environment")
    config = weft.Config(link_timeout=datetime.timedelta(seconds=5), session_timeout=numpy.int64(5))
    config.read_file(tmp_path / "weft.toml").read_environment()
    with weft.Runtime(config) as server, weft.Runtime(config, shards=2) as client:
        address = server.listen("127.0.0.1:0")
        server.on_message(1, lambda message: None)
        peer = client.connect(address, shard=1)
        peer.send(1).wait()
        assert peer.info().authenticated and peer.info().peer_name == "from the environment"
        assert any(each.name.startswith("weft_") and each.value > 0 for each in server.metrics())
        with weft.Runtime(domain_auth_key=weft.generate_key()) as stranger:
            with pytest.raises(weft.AuthenticationFailed):
                stranger.connect(address).send(1).wait()


def test_the_rdma_table_is_set_by_keywords():
    weft.Runtime(rdma_partition_key=0x8001, rdma_retry_timeout=0.5).close()
    with pytest.raises(weft.Error, match="rdma.service_level must be from 0 to 15"):
        weft.Runtime(rdma_service_level=16)


def test_after_a_reset_work_is_refused_until_it_is_acknowledged(pair):
    events = Collector()
    pair.client.on_event(events)
    pair.server.close()
    while (event := events.next()).kind != "reset":
        pass
    assert (event.endpoint, event.cause.code) == (pair.peer, "peer_shutdown")
    with pytest.raises(weft.Closed):
        pair.peer.call(1).wait()
    with weft.Runtime() as again:
        again.on_call(1, lambda request: b"new")
        again.listen(pair.address)
        pair.peer.acknowledge_reset()
        assert pair.peer.call(1).wait() == b"new"


def test_logs_and_failures_that_nobody_waits_for_go_to_logging(pair, caplog):
    caplog.set_level(logging.INFO, "weft")
    pair.peer.send(99)
    pair.peer.drop_link()
    for level, words in ((logging.ERROR, "nobody waited"), (logging.WARNING, "link")):
        eventually(
            lambda: any(
                (name, found) == ("weft", level) and words in text
                for name, found, text in caplog.record_tuples
            )
        )


def test_closing_runs_the_handlers_of_all_that_was_confirmed(pair):
    gate, got = threading.Event(), []
    pair.server.on_message(2, lambda message: (gate.wait(PATIENCE_S), got.append(message.data)))
    for number in range(100):
        pair.peer.send(2, bytes([number])).wait()
    gate.set()
    pair.server.close()
    assert got == [bytes([number]) for number in range(100)]
    with pytest.raises(weft.Closed):
        pair.server.listen("127.0.0.1:0")
    pair.back.close().wait()


def test_closing_ends_the_waits_of_other_threads(pair):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        waits = [pool.submit(pair.client.receive(bytearray(1)).wait) for _ in range(4)]
        pair.client.close()
        assert all(isinstance(each.exception(PATIENCE_S), weft.Closed) for each in waits)


@pytest.mark.parametrize("threads", ["host_first", "own_threads"])
def test_many_threads_call_at_once_and_a_handler_may_block_on_a_call(threads):
    with Pair(threads=threads) as pair, concurrent.futures.ThreadPoolExecutor(8) as pool:
        pair.client.on_call(3, lambda request: bytes(request.data).upper())
        pair.server.on_call(2, lambda request: request.endpoint.call(3, request.data).wait())
        words = [b"word %d" % number for number in range(1000)]
        replies = pool.map(lambda word: pair.peer.call(2, word).wait(), words)
        assert list(replies) == [word.upper() for word in words]


def test_an_operation_keeps_its_endpoint_open(pair):
    receiving = pair.client.connect(pair.address).receive(bytearray(1))
    other = pair.events.next().endpoint
    other.post(b"x").wait()
    assert receiving.wait().size == 1
    del receiving
    assert pair.events.next().kind == "closed"


def test_a_closed_runtime_leaves_no_descriptor():
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(10):
        with Pair():
            pass
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= before
