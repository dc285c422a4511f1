"""Asks Prometheus the dashboard's queries, as Grafana would."""

import re
from collections.abc import Callable

from prometheus import Prometheus
from shipped import dashboard_targets


def as_grafana_sends(expression: str, instance: str = ".+") -> str:
    expression = re.sub(r"\$__rate_interval|\$__range", "5m", expression)
    return expression.replace("$instance", instance)


def expect_data_in_panels(prometheus: Prometheus, in_row: Callable[[str], bool]) -> None:
    targets = list(dashboard_targets(in_row))
    assert targets
    for title, target in targets:
        samples = prometheus.await_result(as_grafana_sends(target["expr"]))
        for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
            assert label in samples[0].labels, f"{label} in the legend of {title}"
