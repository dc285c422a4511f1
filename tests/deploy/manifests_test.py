"""The Compose file, the unit and the manifests, as far as they can be tried without an engine."""

import json
import os
import re
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path

import yaml

from harness import ANY_PORT, PROGRAM, main
from nodes import ClusterTest, fetch, metrics_address
from process import Process
from shipped import DEPLOY, ROOT, read_yaml, run

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
KEY_IN_IMAGE = "/etc/weft/cluster.key"
UNIT = (DEPLOY / "systemd/weft.service").read_text()


def line_after(start: str, text: str) -> str:
    (rest,) = re.findall(rf"^{start}(.*)$", text, re.MULTILINE)
    return str(rest)


def on_loopback(text: str, address: str = ANY_PORT) -> str:
    return re.sub(r"[\w.-]+:\d+", address, text)


class DeployedTest(ClusterTest):
    def start(self, arguments: Sequence[str]) -> Process:
        """Runs a container's arguments, with its addresses moved to loopback."""
        command = [PROGRAM, *map(on_loopback, arguments)]
        return self.enterContext(Process(command, environment=self.environment()))

    def environment(self) -> dict[str, str]:
        """That of a container, with this test's key and program."""
        path = f"{Path(PROGRAM).parent}:{os.environ['PATH']}"
        return os.environ | {"WEFT_CFG_KEY_FILE": self.key_path, "PATH": path}

    def expect_service(self, node: Process, probe: Sequence[str]) -> None:
        """It passes its probe and serves its metrics."""
        command = (on_loopback(word, node.await_address()) for word in probe)
        run(*command, environment=self.environment())
        self.assertIn("weft_build_info", fetch(f"http://{metrics_address(node)}/metrics"))


class Image(DeployedTest):
    def test_the_default_command_is_a_node_that_stops_in_order(self) -> None:
        arguments = json.loads(line_after("CMD ", DOCKERFILE))
        node = self.start([self.key_path if each == KEY_IN_IMAGE else each for each in arguments])
        self.expect_service(node, ["weft", "status", "127.0.0.1:7400"])
        node.send_signal(signal.SIGTERM)
        node.expect_exit(0)


class Compose(DeployedTest):
    def setUp(self) -> None:
        super().setUp()
        self.services = read_yaml("compose.yaml")["services"]

    def script_of(self, service: str) -> str:
        return str(self.services[service]["command"][0].replace("$$", "$"))

    def test_compose_accepts_the_file_and_finds_what_it_mounts(self) -> None:
        said = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config")
        self.assertNotIn("WARNING", said)
        self.assertEqual(yaml.safe_load(said)["services"]["node-a"]["build"]["context"], str(ROOT))
        for service in self.services.values():
            for source in (volume.split(":")[0] for volume in service["volumes"]):
                self.assertTrue(source == "key" or (DEPLOY / source).is_dir(), source)

    def test_the_key_is_made_once_and_for_its_owner_only(self) -> None:
        key = Path(self.key_path)
        key.unlink()
        run("sh", "-c", self.script_of("keygen"), environment=self.environment())
        first = key.read_text()
        run("sh", "-c", self.script_of("keygen"), environment=self.environment())
        self.assertEqual(key.read_text(), first)
        self.assertEqual(key.stat().st_mode & 0o777, 0o600)
        self.start(self.services["node-a"]["command"]).await_address()

    def test_prometheus_scrapes_two_healthy_nodes(self) -> None:
        (group,) = read_yaml("prometheus/targets.yml")
        self.assertEqual(len(group["targets"]), 2)
        for name, port in (target.split(":") for target in group["targets"]):
            service = self.services[name]
            self.assertIn(f"0.0.0.0:{port}", service["command"])
            self.expect_service(self.start(service["command"]), service["healthcheck"]["test"][1:])

    def test_a_round_of_the_load_succeeds(self) -> None:
        node = self.start(self.services["node-a"]["command"])
        _, *one_round, _ = self.script_of("load").splitlines()
        script = on_loopback("\n".join(one_round), node.await_address())
        self.assertIn("checked", run("sh", "-ec", script, environment=self.environment()))

    def test_grafana_is_pointed_at_the_dashboard_and_at_prometheus(self) -> None:
        (provider,) = read_yaml("grafana/provisioning/dashboards/weft.yml")["providers"]
        mount = f"./grafana/dashboards:{provider['options']['path']}:ro"
        self.assertIn(mount, self.services["grafana"]["volumes"])
        (source,) = read_yaml("grafana/provisioning/datasources/prometheus.yml")["datasources"]
        self.assertEqual(source["url"], "http://prometheus:9090")
        interval = read_yaml("prometheus/prometheus.yml")["global"]["scrape_interval"]
        self.assertEqual(source["jsonData"]["timeInterval"], interval)


class Systemd(DeployedTest):
    def test_systemd_finds_no_fault_with_the_unit(self) -> None:
        unit = self.folder / "weft.service"
        unit.write_text(UNIT.replace("/usr/bin/weft", PROGRAM))  # It looks for the program.
        said = run("systemd-analyze", "verify", unit)
        self.assertNotIn("weft.service", said)  # It only warns of a setting that it ignores.

    def test_the_command_serves_and_takes_a_new_key_on_reload(self) -> None:
        config = on_loopback((DEPLOY / "systemd/weft.toml").read_text())
        (self.folder / "weft.toml").write_text(config)
        _, *arguments = shlex.split(line_after("ExecStart=", UNIT))
        words = (on_loopback(each).replace("/etc/weft", str(self.folder)) for each in arguments)
        node = self.enterContext(Process([PROGRAM, *words]))
        node.await_address()
        self.new_key("cluster.key")
        node.send_signal(signal.SIGHUP)
        node.await_message("reloaded")
        self.expect_service(node, ["weft", "status", "127.0.0.1:7400"])


class Kubernetes(DeployedTest):
    def setUp(self) -> None:
        super().setUp()
        self.stateful = read_yaml("kubernetes/statefulset.yaml")["spec"]
        self.pod = self.stateful["template"]["spec"]
        (self.container,) = self.pod["containers"]

    def test_a_headless_service_names_the_pods(self) -> None:
        service = read_yaml("kubernetes/service.yaml")
        self.assertEqual(service["metadata"]["name"], self.stateful["serviceName"])
        self.assertEqual(service["spec"]["clusterIP"], "None")
        labels = self.stateful["template"]["metadata"]["labels"]
        self.assertEqual(service["spec"]["selector"], labels)
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        for port in service["spec"]["ports"]:
            self.assertIn(f"0.0.0.0:{ports[port['targetPort']]}", self.container["args"])

    def test_the_secret_is_mounted_where_the_node_looks(self) -> None:
        (secret,) = read_yaml("kubernetes/kustomization.yaml")["secretGenerator"]
        (volume,), (mount,) = self.pod["volumes"], self.container["volumeMounts"]
        self.assertEqual(volume["secret"]["secretName"], secret["name"])
        path = f"{mount['mountPath']}/{secret['files'][0]}"
        self.assertIn({"name": "WEFT_CFG_KEY_FILE", "value": path}, self.container["env"])

    def test_the_container_passes_its_probe(self) -> None:
        probe = self.container["readinessProbe"]["exec"]["command"]
        self.expect_service(self.start(self.container["args"]), probe)


if __name__ == "__main__":
    main()
