"""Three outages in which every process runs and no link breaks, against a real Prometheus."""

import json
import time

from grafana import as_grafana_sends, expect_data_in_panels
from harness import PROGRAM, main
from nodes import SERVICE, ClusterTest, metrics_address
from process import PATIENCE_S, Process
from prometheus import POLL_INTERVAL_S, Prometheus
from shipped import CALLS_ROW, OUTAGE_ALERTS, dashboard_targets, run


class Outages(ClusterTest):
    def setUp(self) -> None:
        super().setUp()
        self.other_key = self.new_key("other.key")
        self.nodes: dict[str, Process] = {}
        for fault in ("healthy", "slow", "mute"):
            self.service(f"{fault}-client", self.service(fault, fault).await_address())
        locked = self.service("locked", "healthy")
        stranger = self.service("stranger", locked.await_address(), key_file=self.other_key)
        # Its endpoint has given up before the first scrape, so no counter is ever seen to rise.
        self.await_problem(stranger, "(3 in all)", self.other_key)
        targets = [metrics_address(each) for each in self.nodes.values()]
        self.prometheus = self.enterContext(Prometheus(self.folder / "prometheus", targets))

    def test_each_makes_an_alert_fire_that_names_the_node_and_shows_in_status(self) -> None:
        expected = {
            ("WeftPeerFailingCalls", "slow-client", "slow"),
            ("WeftHandlersBlocking", "slow", ""),
            *(("WeftCallsFailing", "slow-client", method) for method in ("read", "write")),
            *(("WeftMethodFailing", "slow", method) for method in ("read", "write")),
            ("WeftCallsFailing", "mute-client", "write"),
            ("WeftMethodFailing", "mute", "write"),
            ("WeftWrongCredentials", "stranger", ""),
            ("WeftAuthenticationFailures", "locked", ""),
            *(("WeftCallsFailing", "stranger", method) for method in ("read", "write")),
        }
        self.assertEqual({name for name, _, _ in expected}, OUTAGE_ALERTS)
        self.prometheus.await_result(
            'ALERTS{alertstate="firing"}',
            lambda samples: expected == {self.subject_of(each.labels) for each in samples},
        )

        self.await_problem(self.nodes["slow-client"], "calls to slow have failed")
        for name, method in (("slow", "read"), ("mute", "write")):
            self.await_problem(self.nodes[name], f"of {method} that this node was given have fail")
        self.await_problem(self.nodes["mute-client"], "calls of write that this node made")
        own, other = (
            run(PROGRAM, "keygen", "--fingerprint", key).strip()
            for key in (self.key_path, self.other_key)
        )
        self.await_problem(self.nodes["locked"], f"is {other}, and this node has {own}")
        healthy = json.loads(self.status(self.nodes["healthy"], self.key_path, "--json"))
        self.assertEqual((healthy["problems"], healthy["key_fingerprints"]), ([], [own]))
        self.assertEqual([peer["dialled"] for peer in healthy["peers"]], [False])

        expect_data_in_panels(self.prometheus, lambda row: row == CALLS_ROW)
        panels = dict(dashboard_targets())
        for title, label, value in (
            ("Failing methods", "method", "write"),
            ("Calls that fail, by peer", "peer", "slow"),
            ("Wrong credentials", "runtime", "stranger"),
            ("Blocked shards", "runtime", "slow"),
        ):
            samples = self.prometheus.query(as_grafana_sends(panels[title]["expr"]))
            self.assertIn(value, [each.labels[label] for each in samples if each.value > 0], title)

    @staticmethod
    def subject_of(labels: dict[str, str]) -> tuple[str, str, str]:
        detail = labels.get("method") or labels.get("peer", "")
        return labels["alertname"], labels.get("runtime", ""), detail

    def service(self, name: str, role: str, **settings: str) -> Process:
        self.nodes[name] = self.node(name, role, program=SERVICE, **settings)
        return self.nodes[name]

    @staticmethod
    def status(node: Process, key: str, *flags: str) -> str:
        return run(PROGRAM, "status", node.await_address(), "--key-file", key, *flags)

    def await_problem(self, node: Process, words: str, key: str = "") -> None:
        deadline = time.monotonic() + PATIENCE_S
        while words not in (said := self.status(node, key or self.key_path)):
            self.assertLess(time.monotonic(), deadline, said)
            time.sleep(POLL_INTERVAL_S)


if __name__ == "__main__":
    main()
