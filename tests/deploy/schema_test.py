"""The dashboard has the types of the npm package @grafana/schema."""

import itertools
import json
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import main
from process import PATIENCE_S
from shipped import dashboard, read_yaml, run

SOURCES = Path(__file__).with_name("schema")
WORK = Path(os.environ["WEFT_BUILD"]) / "dashboard-schema"
COMPILER = "node_modules/.bin/tsc --noEmit --strict --skipLibCheck --lib es2020 --pretty false"

# One for each part of the types, since an import that is not found would allow anything.
MISTAKES = {
    "dashboard_field": ('"refresh": "10s"', '"refrash": "10s"'),
    "variable_type": ('"type": "query"', '"type": "question"'),
    "position": ('"w": 24', '"w": "24"'),
    "panel_type": ('"type": "stat"', '"type": "stats"'),
    "stat_option": ('"colorMode": "background"', '"colorMode": "behind"'),
    "table_option": ('"showHeader"', '"showHeading"'),
    "graph_option": ('"mode": "multi"', '"mode": "many"'),
    "graph_field": ('"fillOpacity"', '"fillOpaque"'),
}


def install() -> None:
    """Into the build folder, and so with a download only the first time."""
    shutil.copytree(SOURCES, WORK, dirs_exist_ok=True)
    options = "--prefer-offline --ignore-scripts --no-package-lock --no-audit --no-fund"
    run("npm", "install", "--prefix", WORK, "--no-update-notifier", *options.split())


def complaints_about(dashboards: dict[str, str]) -> str:
    for name, text in dashboards.items():
        source = f'import {{ Dashboard }} from "./types";\nexport const it: Dashboard = {text};\n'
        (WORK / f"{name}.ts").write_text(source)
    command = [*COMPILER.split(), *(f"{name}.ts" for name in dashboards)]
    done = subprocess.run(command, cwd=WORK, capture_output=True, text=True, timeout=PATIENCE_S)
    return done.stdout + done.stderr


class Schema(unittest.TestCase):
    def test_the_dashboard_compiles_and_no_broken_copy_does(self) -> None:
        install()
        text = json.dumps(dashboard(), indent=1)
        copies = {name: text.replace(*change, 1) for name, change in MISTAKES.items()}
        said = complaints_about({"shipped": text} | copies)
        refused = set(re.findall(r"^(\S+)\.ts\(\d+,\d+\): error", said, re.MULTILINE))
        self.assertEqual(refused, set(MISTAKES), said)

    def test_the_schema_is_that_of_the_grafana_in_compose(self) -> None:
        pinned = json.loads((SOURCES / "package.json").read_text())["dependencies"]
        image = read_yaml("compose.yaml")["services"]["grafana"]["image"]
        self.assertEqual(image, f"grafana/grafana:{pinned['@grafana/schema']}")

    def test_no_two_panels_share_an_id_or_a_place(self) -> None:
        for one, other in itertools.combinations(dashboard()["panels"], 2):
            a, b = one["gridPos"], other["gridPos"]
            across = a["x"] < b["x"] + b["w"] and b["x"] < a["x"] + a["w"]
            down = a["y"] < b["y"] + b["h"] and b["y"] < a["y"] + a["h"]
            self.assertFalse(across and down, f"{one['title']} covers {other['title']}")
            self.assertNotEqual(one["id"], other["id"])


if __name__ == "__main__":
    main()
