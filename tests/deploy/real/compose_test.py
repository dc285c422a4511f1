"""deploy/compose.yaml itself, under Compose. The guest has no image of Prometheus or Grafana."""

import re
import urllib.request

from engine import DEPLOY, IMAGE, ContainerTest, eventually, inside, inspect, main, read_yaml, run

COMPOSE = ("docker-compose", "--project-name", "weft", "--file", str(DEPLOY / "compose.yaml"))
SERVICES = read_yaml("compose.yaml")["services"]
NODES = ("weft_node-a_1", "weft_node-b_1")
LOAD = "weft_load_1"


def metrics(target: str) -> str:
    service, port = target.split(":")
    (network,) = inspect(f"weft_{service}_1")["NetworkSettings"]["Networks"].values()
    url = f"http://{network['IPAddress']}:{port}/metrics"
    with urllib.request.urlopen(url, timeout=60) as page:
        return str(page.read().decode())


class Compose(ContainerTest):
    @classmethod
    def setUpClass(cls) -> None:
        for name, service in SERVICES.items():
            if "build" in service:
                run("docker", "tag", IMAGE, f"weft_{name}")
        # The load depends on healthy nodes, and they on the key.
        run(*COMPOSE, "up", "--detach", "--no-build", "load")

    def test_the_nodes_are_healthy_and_confined(self) -> None:
        for node in NODES:
            self.assertEqual(inspect(node)["State"]["Health"]["Status"], "healthy")
            self.expect_confined(node)

    def test_the_load_makes_a_round_with_no_failure(self) -> None:
        loops = re.findall(r"for \w+ in (.*); do", SERVICES["load"]["command"][0])
        nodes, tests = (len(loop.split()) for loop in loops)

        def has_made_a_round() -> None:
            said = run("docker", "logs", LOAD)
            self.assertGreaterEqual(said.count("checked"), nodes * tests, said)

        eventually(has_made_a_round)
        # The script goes on after a failure, which shows only on its standard error.
        self.assertEqual(run("sh", "-c", f"docker logs {LOAD} >/dev/null"), "")

    def test_prometheus_would_find_metrics_at_its_targets(self) -> None:
        (group,) = read_yaml("prometheus/targets.yml")
        pages = [metrics(target) for target in group["targets"]]
        self.assertEqual(["weft_build_info" in page for page in pages], [True] * len(NODES))

    def test_the_key_outlasts_an_orderly_stop_and_a_second_start(self) -> None:
        fingerprint = ("weft", "keygen", "--fingerprint", "/etc/weft/cluster.key")
        before = inside(NODES[0], *fingerprint)
        run("docker", "stop", LOAD)
        for node in NODES:
            self.expect_orderly_stop(node)
        run(*COMPOSE, "down")
        self.setUpClass()
        self.assertEqual(inside(NODES[0], *fingerprint), before)

    def test_the_default_command_serves_with_the_key_of_the_volume(self) -> None:
        run("docker", "run", "--detach", "--name=plain", "--volume=weft_key:/etc/weft:ro", IMAGE)
        status = ("weft", "status", "127.0.0.1:7400", "--key-file", "/etc/weft/cluster.key")
        eventually(lambda: inside("plain", *status))
        self.expect_orderly_stop("plain")


if __name__ == "__main__":
    main()
