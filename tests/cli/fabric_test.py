"""Classes, routing rules, unequal wires and bonds on real interfaces, under rdma-vm --wire."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import full_only
from wired import Stream, WiredTest, drop_packets, main, packets_sent, remove, run


def count_by_dscp(dscp: int) -> int:
    listed = subprocess.check_output("nft list table ip weft".split(), text=True)
    return int(re.findall(rf'packets (\d+) .*"dscp{dscp}"', listed)[0])


def connections_opened() -> int:
    """Every dial begins with one."""
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(values[names.index("ActiveOpens")])


class Fabric(WiredTest):
    def test_packets_are_in_the_lossless_class_or_in_that_of_the_configuration(self) -> None:
        run("nft add table ip weft")
        self.addCleanup(run, "nft delete table ip weft")
        run("nft add chain ip weft in { type filter hook prerouting priority 0 ; }")
        for dscp in (0, 26, 40):
            run(f"nft add rule ip weft in udp dport 4791 ip dscp {dscp} counter comment dscp{dscp}")
        (self.folder / "weft.toml").write_text("[rdma]\ntraffic_class = 160\n")
        for dscp, options in ((26, ()), (40, ("--config", str(self.folder / "weft.toml")))):
            for transport in ("verbs", "ud"):
                before = count_by_dscp(dscp)
                stream = self.start(transport, "rxe2", "192.0.2.2", options)
                self.pass_through(stream.sender, stream.receiver, bytes(20_000))
                self.finish(stream.sender, stream.receiver)
                self.assertGreater(count_by_dscp(dscp) - before, 20)
        self.assertEqual(count_by_dscp(0), 0)

    @full_only
    def test_an_acceptor_whose_only_route_is_by_its_source_address_is_reached(self) -> None:
        for_any, by_source = "to 192.0.2.1 table 20", "from 192.0.2.2 to 192.0.2.1 table 20"
        run(f"ip rule delete pref 20 iif lo {for_any}")
        self.addCleanup(run, f"ip rule add pref 20 iif lo {for_any}")
        run(f"ip rule add pref 21 iif lo {by_source}")
        self.addCleanup(run, "ip rule delete pref 21")
        stream = self.start("verbs", "rxe2")
        stream.flow_over("rxe0")
        self.finish(stream.sender, stream.receiver)

    @full_only
    def test_a_slow_wire_gets_a_small_share_although_its_port_claims_the_same_speed(self) -> None:
        run("tc qdisc replace dev net1 root netem rate 8mbit limit 100000")
        stream = self.start("verbs")
        with stream.in_flight(8):
            pass
        before = [packets_sent(each) for each in ("rxe0", "rxe1")]
        with stream.in_flight(8):
            pass
        fast, slow = (packets_sent(f"rxe{n}") - before[n] for n in (0, 1))
        self.assertGreater(slow, 0)
        self.assertGreater(fast, 2 * slow)
        self.finish(stream.sender, stream.receiver)

    @full_only
    def test_a_new_address_makes_no_endpoint_dial_that_has_every_active_port(self) -> None:
        run("ip link set net1 down")
        self.enterContext(self.bond("active-backup"))  # No wire can break a link there.
        both = ("--transport", "verbs", "--devices", "rxe1,rxe9")
        receiver = self.weft("recv", "--listen", "127.0.0.1:0", *both)
        stream = Stream(self.weft("send", receiver.await_address(), *both), receiver)
        stream.flow_over("rxe9")
        before = connections_opened()
        for host in range(1, 4):
            run(f"ip address add 203.0.113.{host}/32 dev bond9")
            over = time.monotonic() + 1.2  # Such a dial would come within a second.
            while time.monotonic() < over:
                stream.flow_over("rxe9")
        self.assertEqual(connections_opened(), before)
        self.finish(stream.sender, stream.receiver)

    @full_only
    def test_a_bond_gets_a_rail_for_each_member_that_sends(self) -> None:
        for mode, rails in (("balance-xor", 2), ("active-backup", 1)):
            with self.subTest(mode), self.bond(mode):
                both = ("--transport", "verbs", "--devices", "rxe9")
                receiver = self.weft("recv", "--listen", "127.0.0.1:0", *both)
                stream = Stream(self.weft("send", receiver.await_address(), *both), receiver)
                with stream.in_flight():
                    pass
                pairs = subprocess.check_output("rdma resource show qp link rxe9/1".split())
                self.assertEqual(pairs.count(b"type RC state RTS"), 2 * rails)
                self.finish(stream.sender, receiver)

    @full_only
    def test_check_fails_the_ports_that_do_not_work_and_tries_datagrams_on_one(self) -> None:
        both = ("--transport", "verbs,ud", *self.patient_links())
        # The good port talks to itself: across a wire, Soft-RoCE now and then breaks a link.
        self.enterContext(self.bond("active-backup"))
        listening = ("--listen", "203.0.113.9:0", "--allow-unauthenticated")
        server = self.weft("bench", *listening, "--devices", "rxe3,rxe9", *both)
        drop_packets("net1")
        client = self.weft("check", server.await_address(), "--devices=rxe1,rxe9", *both)
        # The rest of ud's steps would take a minute on an emulated processor.
        table = ""
        while not re.search(r"\nud.*\n.*\n", table):
            letter = client.read(1)
            self.assertTrue(letter, table)
            table += letter.decode()
        self.assertEqual(
            re.findall(r"\n\n(.*)\n  link +(\w+)", table),
            [("verbs on rxe1:1", "failed"), ("verbs on rxe9:1", "ok"), ("ud", "ok")],
        )
        self.assertEqual(len(re.findall(r"^  .{17}failed", table, re.MULTILINE)), 1, table)

    @contextmanager
    def bond(self, mode: str) -> Iterator[None]:
        """Has the device rxe9 on it."""
        with ExitStack() as undo:
            for link in (f"bond9 type bond mode {mode}", "left type dummy", "right type dummy"):
                run(f"ip link add {link}")
                undo.callback(run, f"ip link delete {link.split()[0]}")
            for member in ("left", "right"):
                run(f"ip link set {member} master bond9")
            run("ip link set bond9 up")
            run("ip address add 203.0.113.9/24 dev bond9")
            run("rdma link add rxe9 type rxe netdev bond9")
            undo.callback(remove, "rxe9")
            yield


if __name__ == "__main__":
    main()
