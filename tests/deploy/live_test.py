"""Prometheus scrapes real nodes under load and faults, and answers every shipped query."""

import re
import resource
import signal
from typing import NamedTuple

from grafana import as_grafana_sends, expect_data_in_panels
from harness import ANY_PORT, main
from nodes import ClusterTest, metrics_address
from process import Process
from prometheus import Prometheus
from proxy import CuttingProxy
from shipped import CALLS_ROW, OUTAGE_ALERTS, ROOT, alerts, dashboard_targets

CHUNKS, CHUNK_BYTES, CUTS = 1200, 100, 12
BENCH_COUNT = 200
BENCH_OPERATIONS = ("call", "tagged", "put", "get", "atomic")


class Pair(NamedTuple):
    sender: Process
    receiver: Process


class Live(ClusterTest):
    def setUp(self) -> None:
        """Starts all that is scraped before Prometheus, which takes 5 s to notice a target."""
        super().setUp()
        self.server = self.node("server", "bench", "--listen", ANY_PORT, session_timeout="2s")
        self.unread = self.node("unread", "recv", "--listen", ANY_PORT)

        receiver = self.node("cut-receiver", "recv", "--listen", ANY_PORT, transports="tcp")
        self.proxy = self.enterContext(CuttingProxy(receiver.await_address()))
        sender = self.node("cut-sender", "send", self.proxy.address, transports="tcp")
        self.cut = Pair(sender, receiver)

        receiver = self.node("shm-receiver", "recv", "--listen", ANY_PORT, transports="shm,tcp")
        address = receiver.await_address()
        sender = self.node("shm-sender", "send", address, link_timeout="500ms")
        self.shm = Pair(sender, receiver)

        nodes = (self.server, self.unread, *self.cut, *self.shm)
        targets = [metrics_address(each) for each in nodes]
        self.prometheus = Prometheus(self.folder / "prometheus", targets)
        self.enterContext(self.prometheus)
        self.prometheus.await_value("count(weft_build_info)", len(targets))
        self.provoked: set[str] = set()

    def test_the_alerts_and_the_dashboard_tell_what_happened(self) -> None:
        self.load_the_server()
        for expression in alerts().values():
            self.prometheus.await_result(expression, lambda samples: not samples)

        self.stall_a_consumer()
        self.come_with_the_wrong_key_or_program()
        self.kill_a_client()
        self.stream_through_cuts()
        self.break_shared_memory_and_freeze_the_receiver()
        expect_data_in_panels(self.prometheus, lambda row: row != CALLS_ROW)
        self.shm.receiver.send_signal(signal.SIGCONT)
        self.expect_alert("WeftFallbackToTcp", runtime="shm-sender")

        never_seen = alerts().keys() - self.provoked - OUTAGE_ALERTS
        manual = (ROOT / "docs/deploying.md").read_text()
        listed = re.search(r"^\| Alerts \|.*\|(.*)\|$", manual, re.M)
        assert listed
        self.assertCountEqual(re.findall(r"`(\w+)`", listed[1]), never_seen)
        for name in never_seen:
            measure = re.fullmatch(r"(.+) (?:>|==) [\d.]+", alerts()[name])
            assert measure, f"{name} does not end in its threshold"
            self.prometheus.await_result(measure[1])
        groups = self.prometheus.get("rules")["groups"]
        health = {rule["name"]: rule["health"] for group in groups for rule in group["rules"]}
        self.assertEqual(health, dict.fromkeys(alerts(), "ok"))

    def load_the_server(self) -> None:
        for test in ("latency", "stream", *BENCH_OPERATIONS):
            self.client("--test", test, "--count", str(BENCH_COUNT)).expect_exit(0)
        for operation in BENCH_OPERATIONS:
            # The warm-up adds an unknown number. stream_through_cuts has the exact counts.
            series = f'weft_messages_received_total{{runtime="server", operation="{operation}"}}'
            self.prometheus.await_result(f"sum({series}) >= {BENCH_COUNT}")

    def stall_a_consumer(self) -> None:
        self.visitor("flood", "send", self.unread.await_address(), "/dev/zero")
        self.expect_alert("WeftConsumerStalled", runtime="unread")

    def come_with_the_wrong_key_or_program(self) -> None:
        key = self.new_key("other.key")
        self.visitor("stranger", "bench", self.server.await_address(), key_file=key).expect_exit(1)
        self.visitor("stray", "send", self.server.await_address()).expect_exit(1)
        self.expect_alert("WeftAuthenticationFailures", runtime="server")
        self.expect_alert("WeftPeersRefused", runtime="server", reason="incompatible")

    def kill_a_client(self) -> None:
        client = self.client("--test", "call", "--count", str(10**12), name="doomed")
        self.prometheus.await_result('weft_peer_messages_received_total{peer="doomed"} > 0')
        client.send_signal(signal.SIGKILL)
        self.expect_alert("WeftSessionsReset", runtime="server")

    def stream_through_cuts(self) -> None:
        """Each chunk is one message, since it is read before the next is written."""
        for index in range(CHUNKS):
            self.pass_through(self.cut.sender, self.cut.receiver, b"%0*d" % (CHUNK_BYTES, index))
            if index % (CHUNKS // CUTS) == 0:
                self.proxy.reset_now()
        self.assertEqual(self.proxy.resets, CUTS)

        messages = CHUNKS + 1  # An empty offer opens the stream.
        self.expect_panel("Sent", self.cut.sender, messages)
        self.expect_panel("Received", self.cut.receiver, messages)
        for series, value in {
            'weft_peer_messages_sent_total{peer="cut-receiver"}': messages,
            'weft_peer_messages_received_total{peer="cut-sender"}': messages,
            'weft_sent_bytes_total{runtime="cut-sender"}': CHUNKS * CHUNK_BYTES,
            'weft_received_bytes_total{runtime="cut-receiver"}': CHUNKS * CHUNK_BYTES,
        }.items():
            self.prometheus.await_value(f"sum({series})", value)
        self.expect_alert("WeftLinksFlapping", runtime="cut-sender")

        # The head of a TLS record, and 32 bytes that no key has sealed.
        self.proxy.inject(b"\x17\x03\x03\x00\x20" + bytes(32))
        self.expect_alert("WeftProtocolErrors", runtime="cut-receiver")

    def break_shared_memory_and_freeze_the_receiver(self) -> None:
        self.prometheus.await_value('weft_links{runtime="shm-sender", transport="shm"}', 1)
        # A link's ring is a memfd, which cannot grow past this limit.
        resource.prlimit(self.shm.sender.pid, resource.RLIMIT_FSIZE, (0, 0))
        self.shm.receiver.send_signal(signal.SIGSTOP)
        self.shm.sender.write(b"pending")
        self.expect_alert("WeftPeerUnreachable", runtime="shm-sender", peer="shm-receiver")
        self.expect_alert("WeftNodeDown", instance=metrics_address(self.shm.receiver))

    def expect_panel(self, title: str, node: Process, value: float) -> None:
        """With that node chosen in the dashboard."""
        expression = dict(dashboard_targets())[title]["expr"]
        self.prometheus.await_value(as_grafana_sends(expression, metrics_address(node)), value)

    def expect_alert(self, name: str, **labels: str) -> None:
        self.prometheus.await_result(
            f'ALERTS{{alertname="{name}", alertstate="firing"}}',
            lambda samples: any(labels.items() <= each.labels.items() for each in samples),
        )
        self.provoked.add(name)

    def visitor(self, name: str, *arguments: str, **settings: str) -> Process:
        """A node that is not scraped. An exposer would take 2 s to stop."""
        return self.node(name, *arguments, metrics_address="", **settings)

    def client(self, *arguments: str, name: str = "client") -> Process:
        address = self.server.await_address()
        return self.visitor(name, "bench", address, *arguments, transports="tcp")


if __name__ == "__main__":
    main()
