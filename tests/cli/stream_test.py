"""What weft send and weft recv do the same way on every transport."""

import os
import pty
import re
import select
import signal
import socket
import subprocess
import time

from harness import ANY_PORT, MIB, PROGRAM, CommandTest, main
from process import PATIENCE_S, Process


class Meeting(CommandTest):
    def expect_transfer(self, receiver: Process, address: str) -> None:
        sender = self.sender(address)
        self.pass_through(sender, receiver, b"hello")
        self.finish(sender, receiver)

    def test_ipv6_addresses_work(self) -> None:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError as problem:
            self.skipTest(f"this machine has no IPv6 loopback: {problem}")
        receiver = self.receiver(listen="[::1]:0")
        self.assertRegex(receiver.await_address(), r"^\[::1\]:\d+$")
        self.expect_transfer(receiver, receiver.await_address())

    def test_names_work(self) -> None:
        receiver = self.receiver(listen="localhost:0")
        self.expect_transfer(receiver, "localhost:" + receiver.await_address().rpartition(":")[2])

    def test_two_processes_on_one_machine_pick_shared_memory(self) -> None:
        receiver = self.weft("recv", "--listen", ANY_PORT)
        sender = self.weft("send", receiver.await_address(), self.file_of(MIB))
        self.expect_output(receiver, MIB)
        sender.expect_exit(0, "over shm")
        receiver.expect_exit(0, "over shm")

    def test_the_sender_waits_for_a_receiver_that_starts_later(self) -> None:
        address = self.unanswered_address()
        sender = self.sender(address, self.file_of(MIB))
        sender.await_message(f"waiting .* {address}")
        receiver = self.receiver(listen=address)
        self.expect_output(receiver, MIB)
        sender.expect_exit(0)
        receiver.expect_exit(0)

    def test_the_sender_waits_no_longer_than_the_session_timeout(self) -> None:
        start = time.monotonic()
        sender = self.sender(self.unanswered_address(), "--session-timeout", "1s")
        sender.expect_exit(1, "refused", limit_s=4)
        self.assertGreaterEqual(time.monotonic() - start, 1)

    def test_a_second_sender_is_turned_away_with_its_input_unread(self) -> None:
        receiver = self.receiver()
        first = self.sender(receiver.await_address())
        self.pass_through(first, receiver, b"before")
        with open(self.file_of(100), "rb", buffering=0) as file:
            second = self.sender(receiver.await_address(), stdin=file)
            second.expect_exit(1, "already has a sender")
            self.assertEqual(file.tell(), 0)
        self.pass_through(first, receiver, b"after")
        self.finish(first, receiver)

    def test_a_peer_with_no_transport_in_common_is_told_and_does_no_harm(self) -> None:
        receiver = self.receiver()
        address = receiver.await_address()
        self.weft("send", address, "--transport", "shm").expect_exit(1, "shm", limit_s=10)
        self.expect_transfer(receiver, address)

    def test_a_benchmark_client_is_not_taken_for_a_sender(self) -> None:
        receiver = self.receiver()
        address = receiver.await_address()
        self.weft("bench", address).expect_exit(1, "domain", limit_s=10)
        self.expect_transfer(receiver, address)

    def test_strangers_do_not_disturb_the_receiver(self) -> None:
        receiver = self.receiver()
        address = receiver.await_address()
        for words in (b"", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", b"\xff" * 4096):
            stranger = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
            self.enterContext(stranger).sendall(words)
        self.expect_transfer(receiver, address)


class Streaming(CommandTest):
    def test_a_read_error_fails_both_ends_and_the_senders_words_are_escaped(self) -> None:
        # This opens, but its first page is not mapped and so cannot be read.
        unreadable = self.folder / "\x1b[2J"
        unreadable.symlink_to("/proc/self/mem")
        receiver = self.receiver()
        self.sender(receiver.await_address(), str(unreadable)).expect_exit(1, "cannot read")
        receiver.expect_exit(1, "cut off", re.escape(r"\x1b[2J: Input/output error"))
        self.assertNotIn("\x1b", receiver.errors)

    def test_an_interrupted_end_tells_the_other_at_once(self) -> None:
        for victim in (0, 1):
            receiver = self.receiver()
            ends = (self.sender(receiver.await_address()), receiver)
            self.pass_through(*ends, b"so far")
            ends[victim].send_signal(signal.SIGINT)
            for end in ends:
                end.expect_exit(1, "interrupted", limit_s=10)

    def test_a_closed_standard_output_fails_both_ends(self) -> None:
        script = f'exec "$0" recv --listen {ANY_PORT} >&-'
        receiver = self.enterContext(Process(["sh", "-c", script, PROGRAM]))
        self.sender(receiver.await_address(), self.file_of(100)).expect_exit(1, "Bad file")
        receiver.expect_exit(1, "Bad file")

    def test_non_blocking_pipes_are_waited_for(self) -> None:
        source, sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        with open(source, "rb") as middle_out, open(sink, "wb") as middle_in:
            relay_in = self.receiver(stdout=middle_in)
            receiver = self.receiver()
            relay_out = self.sender(receiver.await_address(), stdin=middle_out)
        sender = self.sender(relay_in.await_address(), self.file_of(8 * MIB))
        self.expect_output(receiver, 8 * MIB)
        for end in (sender, relay_in, relay_out, receiver):
            end.expect_exit(0)

    def test_the_progress_bar_is_drawn_on_a_terminal(self) -> None:
        receiver = self.receiver()
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        command = [PROGRAM, "send", receiver.await_address(), self.file_of(32 * MIB)]
        sender = self.enterContext(subprocess.Popen(command, stderr=terminal))
        self.addCleanup(sender.kill)
        # Nobody reads the receiver's output yet, so the transfer stays unfinished.
        shown = b""
        deadline = time.monotonic() + PATIENCE_S
        while not re.search(rb"\r\[#+ +\] +\d+%", shown):
            self.assertLess(time.monotonic(), deadline, shown)
            self.assertTrue(select.select([screen], [], [], PATIENCE_S)[0], shown)
            shown += os.read(screen, 4096)
        self.expect_output(receiver, 32 * MIB)
        self.assertEqual(sender.wait(PATIENCE_S), 0)

    def test_no_progress_bar_is_drawn_elsewhere(self) -> None:
        receiver = self.receiver()
        sender = self.sender(receiver.await_address(), self.file_of(MIB))
        self.expect_output(receiver, MIB)
        sender.expect_exit(0)
        self.assertNotIn("\r", sender.errors)


if __name__ == "__main__":
    main()
