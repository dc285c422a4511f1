"""Starts nodes on loopback that share a key and serve their metrics."""

import os
import urllib.request

from harness import ANY_PORT, PROGRAM, CommandTest
from process import PATIENCE_S, Process
from shipped import run

SERVICE = os.environ["WEFT_BUILD"] + "/tests/deploy/deploy_service"


def fetch(url: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE_S) as page:
        return str(page.read().decode())


def metrics_address(node: Process) -> str:
    return node.await_message(r"metrics at http://(\S+)/metrics\n")[1]


class ClusterTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.key_path = self.new_key("cluster.key")

    def new_key(self, name: str) -> str:
        (self.folder / name).write_text(run(PROGRAM, "keygen"))
        return str(self.folder / name)

    def node(self, name: str, *arguments: str, program: str = PROGRAM, **settings: str) -> Process:
        """`settings` are configuration keys."""
        settings = {"name": name, "key_file": self.key_path, "metrics_address": ANY_PORT} | settings
        variables = {f"WEFT_CFG_{key.upper()}": value for key, value in settings.items()}
        return self.enterContext(Process([program, *arguments], environment=os.environ | variables))
