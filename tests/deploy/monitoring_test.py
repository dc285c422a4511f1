"""The rules, the dashboard and docs/metrics.md agree with what a node exports."""

import re
import unittest

from harness import ANY_PORT, main
from nodes import ClusterTest, fetch, metrics_address
from shipped import DEPLOY, ROOT, alerts, dashboard, dashboard_targets, read_yaml, run

MANUAL = (ROOT / "docs/metrics.md").read_text()


class Rules(unittest.TestCase):
    def test_prometheus_accepts_the_configuration(self) -> None:
        said = run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
        self.assertIn(f"{len(alerts())} rules found", said)
        self.assertNotIn("WARNING", said)

    def test_the_rules_pass_their_cases(self) -> None:
        run("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml")

    def test_every_alert_has_cases_for_firing_and_for_not_firing(self) -> None:
        tests = read_yaml("prometheus/alerts_test.yml")["tests"]
        cases = [case for test in tests for case in test["alert_rule_test"]]
        self.assertEqual(
            {(case["alertname"], bool(case["exp_alerts"])) for case in cases},
            {(name, fires) for name in alerts() for fires in (True, False)},
        )

    def test_the_manual_has_a_row_for_every_alert_and_no_other(self) -> None:
        self.assertCountEqual(re.findall(r"^\| `(Weft\w+)`", MANUAL, re.MULTILINE), alerts())


class Page(ClusterTest):
    def setUp(self) -> None:
        """A node has all its families only while it has a peer."""
        super().setUp()
        receiver = self.node("receiver", "recv", "--listen", ANY_PORT)
        sender = self.node('an "odd"\\name', "send", receiver.await_address())
        self.pass_through(sender, receiver, b"hello")
        self.page = fetch(f"http://{metrics_address(receiver)}/metrics")

    def test_promtool_finds_no_fault_with_it(self) -> None:
        self.assertIn("weft_peer_messages_received_total{", self.page)
        self.assertEqual(run("promtool", "check", "metrics", stdin=self.page), "")

    def test_the_manual_names_every_family_and_no_other(self) -> None:
        families = set(re.findall(r"^# TYPE (\w+)", self.page, re.MULTILINE))
        self.assertEqual(set(re.findall(r"`((?:weft|exposer)_\w+)", MANUAL)), families)

    def test_every_metric_in_a_query_exists(self) -> None:
        queries = [
            *alerts().values(),
            *(target["expr"] for _, target in dashboard_targets()),
            *(variable["query"] for variable in dashboard()["templating"]["list"]),
        ]
        used = set(re.findall(r"\bweft_\w+|\w+(?=[{\[])", " ".join(queries)))
        exported = set(re.findall(r"^\w+", self.page, re.MULTILINE))
        self.assertEqual(used - exported, {"up", "ALERTS"})  # Prometheus's own.


if __name__ == "__main__":
    main()
