"""Reads the files in deploy/, and runs the tools that check them."""

import json
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from process import PATIENCE_S

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
CALLS_ROW = "Are its calls answered?"  # outages_test.py fills its panels.
# Those that outages_test.py sees fire.
OUTAGE_ALERTS = {
    "WeftAuthenticationFailures",
    "WeftCallsFailing",
    "WeftHandlersBlocking",
    "WeftMethodFailing",
    "WeftPeerFailingCalls",
    "WeftWrongCredentials",
}


def read_yaml(name: str) -> Any:
    return yaml.safe_load((DEPLOY / name).read_text())


def alerts() -> dict[str, str]:
    """Each alert's expression, by its name."""
    groups = read_yaml("prometheus/alerts.yml")["groups"]
    return {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}


def dashboard() -> Any:
    return json.loads((DEPLOY / "grafana/dashboards/weft.json").read_text())


def dashboard_targets(
    in_row: Callable[[str], bool] = lambda row: True,
) -> Iterator[tuple[str, Any]]:
    """Each query of the dashboard, with its panel's title."""
    row = ""
    for panel in dashboard()["panels"]:
        row = panel["title"] if panel["type"] == "row" else row
        for each in (panel, *panel.get("panels", [])) if in_row(row) else ():
            yield from ((each["title"], target) for target in each.get("targets", []))


def run(*command: str | Path, stdin: str = "", environment: Mapping[str, str] | None = None) -> str:
    """Gives both outputs of a command, which has to succeed."""
    done = subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    said = done.stdout + done.stderr
    if done.returncode != 0:
        raise AssertionError(f"{command}: exit status {done.returncode}; it said:\n{said}")
    return said
