"""When one end of a stream is killed, the other fails in time, whatever it is blocked on."""

import signal

from harness import MIB, CommandTest, main
from process import Process

TIMEOUT_S = 2
TIMEOUT = ("--session-timeout", f"{TIMEOUT_S}s")


class KilledPeer(CommandTest):
    def idle_pair(self) -> tuple[Process, Process]:
        """The sender is blocked on its input."""
        receiver = self.receiver(*TIMEOUT)
        sender = self.sender(receiver.await_address(), *TIMEOUT)
        self.pass_through(sender, receiver, b"so far")
        return sender, receiver

    def busy_pair(self) -> tuple[Process, Process]:
        """The stream is endless, and the receiver is about to block on its output."""
        receiver = self.receiver(*TIMEOUT)
        sender = self.sender(receiver.await_address(), "/dev/zero", *TIMEOUT)
        self.assertEqual(receiver.read(4 * MIB), bytes(4 * MIB))
        return sender, receiver

    def kill(self, victim: Process, survivor: Process, reason: str) -> None:
        victim.send_signal(signal.SIGKILL)
        survivor.expect_exit(1, reason, limit_s=TIMEOUT_S + 3)
        self.assertEqual(victim.wait(), -signal.SIGKILL)

    def test_an_idle_receiver_does_not_take_a_cut_off_stream_for_whole(self) -> None:
        sender, receiver = self.idle_pair()
        self.kill(sender, receiver, r"cut off; lost the sender: \w+")

    def test_a_receiver_blocked_on_its_output_fails(self) -> None:
        sender, receiver = self.busy_pair()
        self.kill(sender, receiver, r"cut off; lost the sender: \w+")

    def test_a_sender_blocked_on_its_input_fails(self) -> None:
        sender, receiver = self.idle_pair()
        self.kill(receiver, sender, r"lost the receiver: \w+")

    def test_a_busy_sender_fails(self) -> None:
        sender, receiver = self.busy_pair()
        self.kill(receiver, sender, r"lost the receiver: \w+")

    def test_a_restarted_receiver_gets_no_stream_without_its_start(self) -> None:
        address = self.unanswered_address()
        first = self.receiver(listen=address)
        sender = self.sender(first.await_address())
        self.pass_through(sender, first, b"the start")
        first.send_signal(signal.SIGKILL)
        first.wait()
        sender.write(b"the rest")
        second = self.receiver(listen=address)
        sender.expect_exit(1, "lost the receiver")
        next_sender = self.sender(second.await_address())
        self.pass_through(next_sender, second, b"another stream")
        self.finish(next_sender, second)


if __name__ == "__main__":
    main()
