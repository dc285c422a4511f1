"""Which buffers weft takes, for how long it keeps them, and what it holds for its handlers."""

import array
import gc
import mmap
import threading
import weakref

import numpy
import pytest
from nodes import LARGE, PATIENCE_S, TRANSPORT, Collector, Pair, eventually

import weft


@pytest.mark.parametrize("count", [0, 5, LARGE])
def test_any_contiguous_buffer_or_list_of_them_is_sent_as_its_bytes(pair, count):
    numbers = numpy.arange(2 * count)
    for data in (
        numbers.tobytes(),
        bytearray(numbers.data),
        memoryview(numbers),
        array.array("q", numbers),
        numbers.reshape(2, -1) if count else numbers,
        numbers.view("datetime64[s]"),
        numbers.view([("Owner", "i8"), ("x", "i8")]),
        [numbers[:count], b"", numbers[count:]],
    ):
        assert pair.peer.call(1, data).wait() == numbers.tobytes()
    assert pair.peer.call(1, []).wait() == b""


def test_a_buffer_that_will_not_do_gets_a_clear_error(pair):
    theirs = pair.server.allocate(4096, weft.Access.ALL).descriptor
    frozen = numpy.zeros(8)
    frozen.flags.writeable = False
    for data, kind, words in (
        (numpy.zeros(8)[::2], ValueError, "not contiguous"),
        (numpy.zeros((2, 3)).T, ValueError, "not contiguous"),
        ([bytearray(1), memoryview(bytearray(8))[::2]], ValueError, "buffer 1 .* not contiguous"),
        (numpy.array([object()]), ValueError, "Python objects"),
        (numpy.zeros(1, [("x", "i8"), ("y", "O")]), ValueError, "Python objects"),
        (numpy.zeros(1, [("x", "datetime64[s]"), ("y", "O")]), ValueError, "Python objects"),
        ("text", TypeError, "encode it"),
        (None, TypeError, "not a buffer"),
    ):
        for use in (lambda each: pair.peer.send(1, each), pair.peer.receive):
            with pytest.raises(kind, match=words):
                use(data)
    for data in (b"bytes", frozen, mmap.mmap(-1, 4096, prot=mmap.PROT_READ)):
        for use in (
            pair.peer.receive,
            lambda each: pair.peer.get(each, theirs),
            lambda each: pair.client.register(each, weft.Access.REMOTE_WRITE),
            lambda each: pair.client.prepare_get(each, theirs, [(0, 0, 1)]),
        ):
            with pytest.raises(weft.InvalidArgument, match="read-only"):
                use(data)
    with pair.client.register(b"bytes", weft.Access.REMOTE_READ) as region:
        assert region.data.readonly and region.data == b"bytes"


def test_a_large_buffer_is_read_in_place_and_kept_for_just_as_long_as_it_is_needed(pair):
    pair.server.leave_large_messages_at_sender()
    source = numpy.zeros(4 << 20, numpy.uint8)
    alive = weakref.ref(source)
    pair.peer.post(source)
    eventually(pair.server.probe)
    source[-1] = 7  # Only a test may do this. It shows that no copy was made.
    del source
    gc.collect()
    assert alive() is not None
    into = bytearray(4 << 20)
    receiving = pair.server.receive(into)
    receiving.wait()
    assert into[-1] == 7
    into.clear()
    eventually(lambda: alive() is None)


def test_a_buffer_cannot_be_resized_while_weft_has_it(pair):
    memory = bytearray(LARGE)
    receiving = pair.client.receive(memory)
    with pytest.raises(BufferError):
        memory.clear()
    receiving.cancel()
    with pytest.raises(weft.Cancelled):
        receiving.wait()
    memory.append(0)
    with pair.client.register(memory, weft.Access.ALL) as region:
        pair.back.put(bytes(LARGE), region.descriptor).wait()
        with pytest.raises(BufferError):
            memory.clear()
    memory.clear()
    with pytest.raises(weft.Closed):
        region.data


def test_a_small_buffer_is_free_at_once_even_if_it_has_to_wait_for_room(pair):
    got = Collector()
    pair.server.on_message(2, got)
    pair.back.pause_delivery()
    scratch = bytearray(1000)
    for number in range(3000):
        scratch[:4] = number.to_bytes(4)
        pair.peer.send(2, scratch)
    pair.back.resume_delivery()
    assert [int.from_bytes(got.next().data[:4]) for _ in range(3000)] == list(range(3000))


def test_received_bytes_are_a_writable_array_that_outlives_its_runtime():
    with Pair() as pair:
        got = Collector()
        pair.server.on_message(2, lambda message: got(numpy.frombuffer(message.data)))
        pair.peer.send(2, numpy.ones(LARGE)).wait()
        reply = pair.peer.call(1, b"small").wait()
        shared = pair.server.allocate(4096, weft.Access.ALL).data
    del pair
    gc.collect()
    numbers = got.next()
    numbers += 1
    shared[0] = 1
    assert numbers.flags.aligned and numbers.sum() == 2 * LARGE and reply == b"small"


def test_a_loan_lasts_until_the_last_view_of_it_has_gone(pair):
    got = Collector()
    pair.server.on_message(2, got)
    region = pair.client.allocate(LARGE, weft.Access.REMOTE_READ)
    region.data[-4:] = b"lent"
    lending = pair.peer.lend(2, region, 8)
    message = got.next()
    view = message.data[-4:]
    assert view == b"lent" and message.intact
    assert message.in_place == view.readonly == (TRANSPORT == "shm")
    del message
    pair.peer.call(1).wait()
    assert TRANSPORT != "shm" or not lending.done()
    view.release()
    lending.wait()


def test_what_handlers_keep_holds_nobody_back_and_a_payload_may_pass_the_budget():
    with Pair(receive_budget_bytes="1MiB", max_payload_bytes="8MiB") as pair:
        kept = []
        pair.server.on_message(2, kept.append)
        pair.server.on_call(2, lambda request: kept.append(request.data) or request.data)
        for size in [50_000] * 50 + [8 << 20] * 2:
            pair.peer.send(2, bytes(size), timeout=PATIENCE_S).wait()
            assert len(pair.peer.call(2, bytes(size), timeout=PATIENCE_S).wait()) == size
        with pytest.raises(weft.MessageTooLarge, match="max_payload_bytes"):
            pair.peer.send(2, bytes((8 << 20) + 1)).wait()


def test_a_slow_handler_holds_its_sender_back():
    with Pair(receive_budget_bytes="1MiB") as pair:
        gate = threading.Event()
        pair.server.on_message(2, lambda message: gate.wait(PATIENCE_S))
        sends = [pair.peer.send(2, bytes(10_000)) for _ in range(1000)]
        with pytest.raises(TimeoutError):
            pair.peer.flush(timeout=0.3).wait()
        assert sum(each.done() for each in sends) <= 105
        gate.set()
        sends[-1].wait()
