"""Streams while RDMA devices, links and addresses fail and return, under rdma-vm --wire."""

import itertools
import json
import select
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import PROGRAM, full_only
from wired import Stream, WiredTest, add, drop_packets, main, pass_packets, remove, run


class Devices(WiredTest):
    def lose_one_rail_then_both(
        self, stream: Stream, fail: Callable[[int], None], mend: Callable[[int], None], tcp: bool
    ) -> None:
        stream.flow_over("rxe0", "rxe1")
        with stream.in_flight(4):
            fail(0)
        stream.flow_over("rxe1")
        if tcp:
            with stream.in_flight(4):
                fail(1)
            stream.flow_over("tcp")
            mend(0)
        else:
            lost = stream.sent("weft_links_lost_total", "verbs")
            fail(1)
            with stream.in_flight() as arrived:
                while stream.sent("weft_links_lost_total", "verbs") == lost:
                    self.assertFalse(arrived())
                self.assertFalse(arrived())
                mend(0)
        stream.flow_over("rxe0")
        mend(1)
        stream.flow_over("rxe0", "rxe1")
        self.finish(stream.sender, stream.receiver)

    @full_only
    def test_with_encryption_no_plain_text_crosses_the_wire(self) -> None:
        every_protocol = socket.htons(3)
        key = self.key_file("cluster")
        for transport, links in itertools.product(("verbs", "ud"), ("all", "tcp")):
            marker = f"plain text over {transport} with {links}".encode()
            both = ("--transport", transport, "--key-file", key, "--encrypt", links)
            with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, every_protocol) as wire:
                wire.bind(("net0", 0))
                receiver = self.weft("recv", "--listen", "127.0.0.1:0", "--devices", "rxe2", *both)
                sender = self.weft("send", receiver.await_address(), "--devices", "rxe0", *both)
                self.pass_through(sender, receiver, marker)
                self.finish(sender, receiver)
                packets = []
                while select.select([wire], [], [], 0)[0]:
                    packets.append(wire.recv(1 << 16))
            self.assertGreater(len(packets), 4)
            self.assertEqual(any(marker in each for each in packets), links == "tcp")

    def test_removed_devices_leave_the_stream_to_tcp_and_get_it_back(self) -> None:
        stream = self.start("verbs,tcp")
        self.lose_one_rail_then_both(
            stream, lambda n: remove(f"rxe{n}"), lambda n: add(f"rxe{n}"), tcp=True
        )

    @full_only
    def test_without_tcp_the_stream_waits_for_a_device_at_the_receiver(self) -> None:
        stream = self.start("verbs")
        self.lose_one_rail_then_both(
            stream, lambda n: remove(f"rxe{n + 2}"), lambda n: add(f"rxe{n + 2}"), tcp=False
        )

    @full_only
    def test_links_that_go_down_lose_nothing(self) -> None:
        for transports in ("verbs,tcp", "verbs"):
            self.lose_one_rail_then_both(
                self.start(transports),
                lambda n: run(f"ip link set net{n} down"),
                lambda n: run(f"ip link set net{n} up"),
                tcp="tcp" in transports,
            )

    @full_only
    def test_links_that_drop_every_packet_lose_nothing(self) -> None:
        for transports in ("verbs,tcp", "verbs"):
            self.lose_one_rail_then_both(
                self.start(transports),
                lambda n: drop_packets(f"net{n}"),
                lambda n: pass_packets(f"net{n}"),
                tcp="tcp" in transports,
            )

    @full_only
    def test_datagrams_survive_loss_duplication_and_reordering_on_the_wire(self) -> None:
        stream = self.start("ud", host="192.0.2.2")
        stream.flow_over("rxe0")
        run("tc qdisc replace dev net0 root netem delay 1ms loss 10% duplicate 10% reorder 10%")
        with stream.in_flight(1):
            pass
        self.assertGreater(stream.sent("weft_retransmitted_datagrams_total", "ud"), 50)
        pass_packets("net0")
        self.finish(stream.sender, stream.receiver)

    @full_only
    def test_ends_with_different_mtus_use_the_smaller(self) -> None:
        run("ip link set net0 mtu 9000")
        info = json.loads(subprocess.check_output([PROGRAM, "info", "--json"]))
        ports = {each["name"]: each for each in info["transports"][1]["ports"]}
        self.assertEqual([ports[f"rxe{n}:1"]["mtu_bytes"] for n in (0, 2)], [4096, 1024])
        self.assertEqual(ports["rxe0:1"]["state"], "active")
        self.assertEqual(ports["rxe0:1"]["link_layer"], "Ethernet")
        self.assertIn("::ffff:192.0.2.1 (RoCE v2)", ports["rxe0:1"]["gids"])
        for transport in ("verbs", "ud"):
            stream = self.start(transport, "rxe2", "192.0.2.2")
            stream.flow_over("rxe0")
            self.finish(stream.sender, stream.receiver)

    @full_only
    def test_a_gid_whose_index_has_moved_is_found_again(self) -> None:
        def index() -> str:
            gids = Path("/sys/class/infiniband/rxe1/ports/1/gids")
            return next(each.name for each in gids.iterdir() if "c633:6401" in each.read_text())

        stream = self.start("verbs", "rxe3", "198.51.100.2")
        stream.flow_over("rxe1")
        before = index()
        run("ip address delete 198.51.100.1/24 dev net1")
        run("ip address add 203.0.113.1/24 dev net1")
        self.addCleanup(run, "ip address delete 203.0.113.1/24 dev net1")
        run("ip address add 198.51.100.1/24 dev net1")
        run("ip -force -batch /routes")
        stream.flow_over("rxe1")
        self.assertNotEqual(index(), before)
        self.finish(stream.sender, stream.receiver)

    def test_a_list_that_leaves_no_device_is_refused_with_its_names(self) -> None:
        options = ("--transport=verbs", "--devices=mlx5_7")
        refused = self.weft("recv", "--listen", "127.0.0.1:0", *options)
        refused.expect_exit(1, "mlx5_7.*weft info")


if __name__ == "__main__":
    main()
