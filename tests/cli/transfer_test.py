"""weft send and weft recv, on the transport under test."""

import re
import select

from harness import ANY_PORT, GIB, KIB, MIB, SANITIZED, TRANSPORT, CommandTest, main, scrape
from process import PATIENCE_S, Process


class Transfer(CommandTest):
    def send_file(self, size: int) -> tuple[Process, Process]:
        path = self.file_of(size)
        receiver = self.receiver()
        sender = self.sender(receiver.await_address(), path)
        self.expect_output(receiver, size)
        whole = f"{size / MIB:.3g} MiB" if size < GIB else "1 GiB"
        shown = re.escape(whole) if size else "0 B"
        sender.expect_exit(0, f"sent {shown} over {TRANSPORT}")
        receiver.expect_exit(0, f"received {shown} over {TRANSPORT}")
        self.assertEqual(sender.read(), b"")
        return sender, receiver

    def expect_bounded_memory(self, *ends: Process) -> None:
        if not SANITIZED:  # Their shadow memory counts as resident.
            for end in ends:
                self.assertLess(end.peak_resident_bytes, 128 * MIB)

    def test_a_large_file_arrives_byte_for_byte_in_bounded_memory(self) -> None:
        size = 32 * MIB if TRANSPORT == "verbs" else 128 * MIB if SANITIZED else GIB
        self.expect_bounded_memory(*self.send_file(size))

    def test_an_empty_file_arrives(self) -> None:
        self.send_file(0)

    def test_a_last_chunk_on_either_side_of_large_arrives(self) -> None:
        for size in (MIB + 64 * KIB - 1, MIB + 64 * KIB):
            with self.subTest(size):
                self.send_file(size)

    def test_a_trickle_is_passed_on_without_waiting_for_more(self) -> None:
        receiver = self.receiver()
        sender = self.sender(receiver.await_address())
        for piece in (b"a", b"\0\n", b"b" * 5000):
            self.pass_through(sender, receiver, piece)
        self.finish(sender, receiver)

    def test_a_stalled_consumer_holds_the_sender_back_and_breaks_no_link(self) -> None:
        size = 32 * MIB if TRANSPORT == "verbs" else 256 * MIB
        receiver = self.receiver()
        sender = self.sender(receiver.await_address(), self.file_of(size))
        self.assertTrue(select.select([receiver.stdout], [], [], PATIENCE_S)[0])
        with self.assertRaisesRegex(AssertionError, "still running"):
            sender.wait(3)  # Longer than a link may be silent.
        self.expect_output(receiver, size)
        for end in (sender, receiver):
            end.expect_exit(0)
            self.assertNotIn("broken links", end.errors)
        self.expect_bounded_memory(sender, receiver)

    def test_a_full_disk_fails_both_ends(self) -> None:
        # The small one has been sent to its end by the time the write fails.
        for size in (1, 32 * MIB):
            with self.subTest(size), open("/dev/full", "wb") as full:
                receiver = self.receiver(stdout=full)
                sender = self.sender(receiver.await_address(), self.file_of(size))
                sender.expect_exit(1, "the receiver gave up: .*No space left on device")
                receiver.expect_exit(1, "No space left on device")

    def test_a_closed_pipe_fails_both_ends(self) -> None:
        receiver = self.receiver()
        sender = self.sender(receiver.await_address())
        self.pass_through(sender, receiver, b"heard")
        receiver.stdout.close()
        sender.write(b"unheard")
        sender.expect_exit(1, "the receiver gave up: .*Broken pipe")
        receiver.expect_exit(1, "Broken pipe")

    def test_both_ends_serve_metrics_that_match_what_was_sent(self) -> None:
        receiver = self.receiver("--metrics", ANY_PORT)
        sender = self.sender(receiver.await_address(), "--metrics", ANY_PORT)
        pieces = 20
        for _ in range(pieces):
            self.pass_through(sender, receiver, bytes(1000))

        def counts() -> list[float]:
            sent, received = scrape(sender), scrape(receiver)
            return [
                sent["weft_messages_sent_total"],
                received["weft_messages_received_total"],
                sent["weft_sent_bytes_total"],
                received["weft_received_bytes_total"],
                sent["weft_back_pressure_total"],
            ]

        # One empty message opens the stream. The last may be counted just after it is written.
        expected = [pieces + 1, pieces + 1, pieces * 1000, pieces * 1000, 0]
        if not any(counts() == expected for _ in range(50)):
            self.assertEqual(counts(), expected)
        self.finish(sender, receiver)


if __name__ == "__main__":
    main()
