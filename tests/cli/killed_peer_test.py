"""When one end of a stream is killed, the other fails in time, whatever it is blocked on."""

import os
import signal
from glob import glob
from pathlib import Path

from harness import MIB, SANITIZED, TRANSPORT, CommandTest, main
from process import Process

# A healthy pair has to set its link up within this, which takes seconds on an emulated processor.
TIMEOUT_S = 6 if TRANSPORT == "verbs" else 2
TIMEOUT = ("--session-timeout", f"{TIMEOUT_S}s")


def socket_names(process: Process) -> set[str]:
    """The names of the Unix sockets that it has open."""
    folder = Path(f"/proc/{process.pid}/fd")
    files = {os.path.basename(os.path.realpath(each)) for each in folder.iterdir()}
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    return {row[7] for row in rows if len(row) > 7 and f"socket:[{row[6]}]" in files}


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
        if receiver.read(4 * MIB) != bytes(4 * MIB):
            raise receiver.complaint(f"wrote too little, and its sender said {sender.errors!r}")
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
        # Stopped, or it might see the receiver die, and exit before it has more to send.
        sender.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, sender.pid, os.WSTOPPED)
        first.send_signal(signal.SIGKILL)
        first.wait()
        sender.write(b"the rest")
        second = self.receiver(listen=address)
        second.await_address()
        sender.send_signal(signal.SIGCONT)
        sender.expect_exit(1, "lost the receiver")
        next_sender = self.sender(address)
        self.pass_through(next_sender, second, b"another stream")
        self.finish(next_sender, second)

    def test_both_ends_killed_100_times_start_again_and_leave_nothing_behind(self) -> None:
        def leftovers() -> set[str]:
            sockets = Path("/proc/net/unix").read_text().split()
            return {name for name in sockets if name in names} | set(glob("/dev/shm/*"))

        names: set[str] = set()
        address = self.unanswered_address()
        before = leftovers()
        # On an emulated processor a process takes seconds to start.
        for _ in range(3 if TRANSPORT == "verbs" else 10 if SANITIZED else 100):
            with self.receiver(listen=address) as receiver:
                with self.sender(receiver.await_address(), "/dev/zero") as sender:
                    self.assertEqual(receiver.read(MIB), bytes(MIB))
                    names |= socket_names(sender)
                    # Stopped first, or the second might see the first go, and exit by itself.
                    for fate in (signal.SIGSTOP, signal.SIGKILL):
                        for end in (sender, receiver):
                            end.send_signal(fate)
                    self.assertEqual((sender.wait(), receiver.wait()), (-signal.SIGKILL,) * 2)
        self.assertEqual(leftovers(), before)


if __name__ == "__main__":
    main()
