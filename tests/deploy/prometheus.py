"""A real Prometheus on loopback, with the shipped configuration at a faster pace.

Its alerts fire as soon as they are true, and its rates are over seconds where theirs are over two
minutes. How long the shipped ones wait is for alerts_test.yml.
"""

import json
import math
import shutil
import time
import urllib.error
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness import ANY_PORT
from nodes import fetch
from process import PATIENCE_S, Process
from shipped import DEPLOY, read_yaml

POLL_INTERVAL_S = 0.05


@dataclass
class Sample:
    labels: dict[str, str]
    value: float


class Prometheus(Process):
    def __init__(self, folder: Path, targets: list[str]) -> None:
        shutil.copytree(DEPLOY / "prometheus", folder)
        config = read_yaml("prometheus/prometheus.yml")
        config["global"] |= {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        rules = read_yaml("prometheus/alerts.yml")
        for rule in (each for group in rules["groups"] for each in group["rules"]):
            rule |= {"for": "0s", "expr": rule["expr"].replace("[2m]", "[5s]")}
        (folder / "alerts.yml").write_text(yaml.safe_dump(rules))
        (folder / "targets.yml").write_text(yaml.safe_dump([{"targets": targets}]))
        super().__init__(
            [
                "prometheus",
                f"--config.file={folder}/prometheus.yml",
                f"--storage.tsdb.path={folder}/data",
                f"--web.listen-address={ANY_PORT}",
            ]
        )

    def get(self, path: str, **parameters: str) -> Any:
        self.await_message("Server is ready")
        address = self.await_message(r'msg="Listening on" address=(\S+)\s')[1]
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            return json.loads(fetch(url))["data"]
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{parameters}: {refusal.read().decode()}") from None

    def query(self, expression: str) -> list[Sample]:
        """Leaves out what a graph would, such as the quantile of no observations."""
        found = self.get("query", query=expression)["result"]
        samples = (Sample(each["metric"], float(each["value"][1])) for each in found)
        return [each for each in samples if math.isfinite(each.value)]

    def await_result(
        self, expression: str, is_right: Callable[[list[Sample]], bool] = bool
    ) -> list[Sample]:
        """By default, waits for any data. Prometheus tells nobody of a scrape, so this polls."""
        deadline = time.monotonic() + PATIENCE_S
        while not is_right(samples := self.query(expression)):
            if time.monotonic() > deadline:
                raise AssertionError(f"{expression} still gives {samples}")
            time.sleep(POLL_INTERVAL_S)
        return samples

    def await_value(self, expression: str, value: float) -> None:
        self.await_result(expression, lambda samples: [each.value for each in samples] == [value])
