"""What a proxy, a stranger, a peer with an odd name or a lack of descriptors can do to a node."""

import json
import random
import resource
import signal
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

from harness import ANY_PORT, MIB, SANITIZED, SEED, CommandTest, blocks, main, scrape
from process import PATIENCE_S, Process
from tap import Flow, Tap


class Hostile(CommandTest):
    def dial(self, address: str) -> socket.socket:
        port = int(address.removeprefix("127.0.0.1:"))
        return self.enterContext(socket.create_connection(("127.0.0.1", port), PATIENCE_S))

    def read_until_dropped(self, connection: socket.socket) -> bytes:
        heard = b""
        with suppress(ConnectionError):
            while more := connection.recv(1 << 16):
                heard += more
        return heard

    def await_metric(self, node: Process, name: str, value: float) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while (seen := scrape(node)[name]) != value:
            self.assertLess(time.monotonic(), deadline, f"{name} is {seen}")

    def tapped_bytes(self, *options: str) -> bytes:
        receiver = self.receiver(*options)
        with Tap(receiver.await_address()) as tap:
            path = self.file_of(4 * MIB)
            sender = self.sender(tap.address, path, "--name", "the-sender", *options)
            self.expect_output(receiver, 4 * MIB)
            sender.expect_exit(0)
        return b"".join(flow.passed for flow in tap.flows)

    def test_with_a_key_a_proxy_sees_no_plain_text(self) -> None:
        offsets = range(100, MIB, 50_000)
        samples = [block[at : at + 16] for block in blocks(4 * MIB) for at in offsets]
        key = ("--key-file", self.key_file("cluster"))
        hidden = self.tapped_bytes(*key)
        self.assertGreater(len(hidden), 4 * MIB)
        secrets = (*samples, b"the-sender", b"weft-stream")
        self.assertFalse([each for each in secrets if each in hidden])

        shown = self.tapped_bytes(*key, "--encrypt", "none")
        self.assertFalse([each for each in samples if each not in shown])
        self.assertNotIn(b"the-sender", shown)

    def test_a_flipped_bit_is_never_delivered_and_the_transfer_ends_whole(self) -> None:
        size = 32 * MIB
        chance = random.Random(SEED)
        # In the first handshake each way, then among the data, then among the acknowledgements.
        offsets = {True: [60, *sorted(chance.sample(range(MIB, size), 20))], False: [20, 6000]}
        positions = {True: 0, False: 0}

        def flip(flow: Flow, data: bytearray) -> None:
            due, start = offsets[flow.to_server], positions[flow.to_server]
            while due and due[0] < start + len(data):
                data[due.pop(0) - start] ^= 1 << chance.randrange(8)
            positions[flow.to_server] += len(data)

        key = ("--key-file", self.key_file("cluster"))
        receiver = self.receiver(*key)
        tap = self.enterContext(Tap(receiver.await_address(), flip))
        sender = self.sender(tap.address, self.file_of(size), *key)
        self.expect_output(receiver, size)
        sender.expect_exit(0, "broken links replaced")
        receiver.expect_exit(0, "an encrypted record was damaged")
        self.assertEqual(offsets, {True: [], False: []})

    def test_a_recorded_handshake_played_again_gets_nowhere(self) -> None:
        key = ("--key-file", self.key_file("cluster"))
        receiver = self.receiver(*key, "--metrics", ANY_PORT)
        address = receiver.await_address()
        tap = self.enterContext(Tap(address))
        sender = self.sender(tap.address, *key)
        self.pass_through(sender, receiver, b"once")

        again = self.dial(address)
        again.sendall(tap.flows[0].passed)
        self.read_until_dropped(again)
        self.await_metric(receiver, "weft_refused_peers_total", 1)
        self.assertEqual(scrape(receiver)["weft_links_opened_total"], 1)
        self.finish(sender, receiver)

    def test_strangers_are_counted_and_dropped_while_a_real_client_connects(self) -> None:
        half_a_hello = b"weft\x01\x00\x40\x00\x01\x00"
        half_a_record = b"\x16\x03\x01\x40\x00\x01"
        huge = (
            b"weft\x01\x00\xff\xff",
            b"\x16\x03\x01\xff\xff",
            b"\x16\x03\x01\x00\x04\x01\xff\xff\xff",
        )
        sayings = (b"", half_a_hello, half_a_record, b"GET / HTTP/1.1\r\n\r\n", *huge) * 20
        config = self.folder / "weft.toml"
        config.write_text('handshake_timeout = "1s"\n')
        for key in ((), ("--key-file", self.key_file("cluster"))):
            receiver = self.receiver(*key, "--metrics", ANY_PORT, "--config", str(config))
            address = receiver.await_address()
            with self.dial(address) as hasty:
                hasty.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            strangers = [self.dial(address) for _ in sayings]
            for stranger, saying in zip(strangers, sayings):
                stranger.sendall(saying)
            self.assertEqual(scrape(receiver)["weft_endpoints"], 0)
            sender = self.sender(address, *key)
            self.pass_through(sender, receiver, b"among them")
            for stranger in strangers:
                self.read_until_dropped(stranger)
            self.await_metric(receiver, "weft_dropped_connections_total", len(sayings) + 1)
            self.await_metric(receiver, "weft_handshakes", 0)
            self.assertEqual(scrape(receiver)["weft_endpoints"], 1)
            if not SANITIZED:  # Twenty of the lengths were 16 MiB.
                status = Path(f"/proc/{receiver.pid}/status").read_text()
                self.assertLess(int(status.split("VmHWM:")[1].split()[0]) << 10, 64 * MIB)
            self.finish(sender, receiver)

    def test_out_of_descriptors_a_peer_carries_on_and_nothing_spins(self) -> None:
        receiver = self.receiver()
        address = receiver.await_address()
        sender = self.sender(address)
        self.pass_through(sender, receiver, b"before")
        limits = resource.prlimit(receiver.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(receiver.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        waiting = self.sender(address, stdin=self.enterContext(open(self.file_of(1), "rb")))
        receiver.await_message("have to wait.*Too many open files")

        def busy_s() -> float:
            tasks = Path(f"/proc/{receiver.pid}/task").glob("*/schedstat")
            return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

        before = busy_s()
        waiting.await_message("waiting up to")  # After a second.
        self.assertLess(busy_s() - before, 0.25)
        self.pass_through(sender, receiver, b"meanwhile")
        resource.prlimit(receiver.pid, resource.RLIMIT_NOFILE, limits)
        waiting.expect_exit(1, "already has a sender")
        self.finish(sender, receiver)

    def test_a_peers_name_stays_text_in_logs_json_and_labels(self) -> None:
        name = 'a"} 1\nweft_forged 1\n\x1b[2J\\ {} \u009b'
        receiver = self.receiver("--metrics", ANY_PORT, "--log-level", "info")
        address = receiver.await_address()
        sender = self.sender(address, "--name", name)
        self.pass_through(sender, receiver, b"hello")
        self.assertNotIn("weft_forged", scrape(receiver))
        self.assertIn("weft_peer_endpoints_down", scrape(receiver))
        table = self.weft("status", address).read().decode()
        as_json = self.weft("status", address, "--json").read().decode()
        self.assertEqual([peer["name"] for peer in json.loads(as_json)["peers"]], [name])
        receiver.await_message("connected over tcp")
        for text in (table, as_json, receiver.errors):
            self.assertIn("weft_forged", text)
            self.assertRegex(text, r"\A[ -~\n]*\Z")
            self.assertNotIn("\nweft_forged", text)

    def test_a_server_takes_a_new_key_at_sighup(self) -> None:
        old, new = self.key_file("old"), self.key_file("new")
        server = self.weft("bench", "--listen", ANY_PORT, "--key-file", old, "--log-level", "info")
        address = server.await_address()
        self.weft("status", address, "--key-file", new).expect_exit(1, "authentication failed")
        Path(old).write_text(Path(new).read_text())
        server.send_signal(signal.SIGHUP)
        server.await_message("reloaded the credentials")
        self.weft("status", address, "--key-file", new).expect_exit(0)


if __name__ == "__main__":
    main()
