"""Signals, the GIL, exit and forks. Each program runs in an interpreter of its own."""

import ctypes
import signal
import subprocess
import sys
import textwrap

import pytest
from nodes import PATIENCE_S, Collector, Pair

PRELUDE = """
import asyncio, contextlib, ctypes, multiprocessing, os, sys, threading, time
import weft
ADDRESS = sys.argv[1]
"""


@pytest.fixture
def start(tmp_path):
    def start(text, address):
        path = tmp_path / "program.py"
        path.write_text(PRELUDE + textwrap.dedent(text))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, path, address], **pipes))
        return started[-1]

    started = []
    yield start
    for each in started:
        each.kill()


def finish(program):
    output, errors = program.communicate(timeout=PATIENCE_S)
    assert program.returncode == 0, errors
    return output, errors


def test_ctrl_c_ends_a_blocking_call_and_cancels_it(pair, start):
    held = Collector()
    pair.server.on_call(2, held)
    text = """
        with weft.Runtime() as node, node.connect(ADDRESS) as peer:
            try:
                peer.call(2).wait()
            except KeyboardInterrupt:
                print(bytes(peer.call(1, b"goes on").wait()))
                peer.call(2).wait()
        """
    program = start(text, pair.address)
    first = held.next()
    program.send_signal(signal.SIGINT)
    second = held.next()
    assert first.cancelled
    second.reply()
    assert finish(program) == ("b'goes on'\n", "")


def test_a_thread_that_never_lets_go_of_the_gil_costs_no_link(start):
    with Pair(link_timeout=0.5) as pair:
        text = """
            with weft.Runtime(link_timeout=0.5) as node, node.connect(ADDRESS) as peer:
                node.on_call(1, lambda request: b"late")
                peer.call(1).wait()
                peer.send(2).wait()
                ctypes.PyDLL(None).sleep(3)
                peer.call(1).wait()
                print(peer.info().reconnects)
                peer.receive(bytearray(1)).wait()
            """
        told = Collector()
        pair.server.on_message(2, told)
        program = start(text, pair.address)
        busy = told.next().endpoint
        for _ in range(10):
            assert busy.call(1).wait() == b"late"
            ctypes.CDLL(None).usleep(50_000)
        busy.post(b"").wait()
        assert finish(program)[0] == "0\n"


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "sys.exit()",
        "node.receive(bytearray(1 << 20)); kept = node.register(bytearray(9), weft.Access.ALL)",
        "threading.Thread(target=wait_for_ever, daemon=True).start()",
        "threading.Thread(target=call_for_ever, daemon=True).start(); time.sleep(0.05)",
        "node.on_call(2, lambda r: time.sleep(999)); kept = to_self.call(2); time.sleep(0.05)",
        "kept = []; node.on_call(2, kept.append); to_self.call(2).detach(); time.sleep(0.05)",
        "asyncio.run(leave_open())",
    ],
)
def test_exit_delivers_what_was_sent_whatever_is_left_open(pair, start, ending):
    got = Collector()
    pair.server.on_message(2, got)
    text = f"""
        def call_for_ever():
            while True:
                try:
                    peer.call(1, bytes(100_000)).wait()
                except weft.Closed:
                    pass

        def wait_for_ever():
            with contextlib.suppress(weft.Closed):
                node.receive(bytearray(1)).wait()

        async def leave_open():
            other = weft.AsyncRuntime()
            await other.connect(ADDRESS).call(1)
            other.receive(bytearray(1))

        node = weft.Runtime(close_timeout=1)
        peer = node.connect(ADDRESS)
        to_self = node.connect(node.listen("127.0.0.1:0"))
        peer.call(1).wait()
        peer.send(2, bytes(1 << 20))
        {ending}
        """
    errors = finish(start(text, pair.address))[1]
    assert "Traceback" not in errors and len(got.next().data) == 1 << 20


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_of_multiprocessing_have_runtimes_of_their_own(pair, start, method):
    got = Collector()
    pair.server.on_message(2, got)
    text = f"""
        def child(number):
            # A thread that outlasts this function sends, and neither waits nor closes.
            peer = weft.Runtime().connect(ADDRESS)
            threading.Timer(0.05, peer.send, [2, bytes([number])]).start()

        def chatter():
            while not done.is_set():
                peer.call(1, bytes(100_000)).wait()

        if __name__ == "__main__":
            with weft.Runtime() as node, node.connect(ADDRESS) as peer:
                done = threading.Event()
                (thread := threading.Thread(target=chatter)).start()
                for number in range(4):
                    context = multiprocessing.get_context("{method}")
                    process = context.Process(target=child, args=[number])
                    process.start()
                    process.join()
                    assert process.exitcode == 0
                done.set()
                thread.join()
                print(peer.info().reconnects)
        """
    assert finish(start(text, pair.address))[0] == "0\n"
    assert sorted(got.next().data[0] for _ in range(4)) == [0, 1, 2, 3]


def test_a_forked_child_is_told_that_its_parents_objects_are_not_its_own(pair, start):
    text = """
        with weft.Runtime() as node, node.connect(ADDRESS) as peer:
            with node.register(bytearray(8), weft.Access.ALL) as region:
                reply = peer.call(1, bytes(100_000)).wait()
                waiting = node.receive(bytearray(1))
                if (child := os.fork()) == 0:
                    for use in (lambda: peer.call(1), waiting.wait, peer.info, node.metrics):
                        try:
                            use()
                        except weft.Closed as error:
                            print("parent process" in str(error))
                    sys.exit(reply[0])
                assert os.waitpid(child, 0)[1] == 0
                waiting.cancel()
                print(bytes(peer.call(1, b"parent").wait()), peer.info().reconnects)
        """
    assert finish(start(text, pair.address))[0] == "True\n" * 4 + "b'parent' 0\n"
