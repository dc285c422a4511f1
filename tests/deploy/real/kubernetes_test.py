"""The StatefulSet's pods as Docker containers, with each setting taken from the manifests."""

import os
import re
import shlex
import tempfile
from pathlib import Path

from engine import (
    DEPLOY,
    IMAGE,
    CommandFailed,
    ContainerTest,
    eventually,
    inside,
    main,
    read_yaml,
    run,
)

STATEFUL = read_yaml("kubernetes/statefulset.yaml")
POD = STATEFUL["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
PODS = [f"{STATEFUL['metadata']['name']}-{index}" for index in range(STATEFUL["spec"]["replicas"])]
PROBE = CONTAINER["readinessProbe"]


def write_new_secret(volume: Path) -> None:
    """As the kubelet does: each file is a link through `..data`, which moves to a new folder."""
    (secret,) = read_yaml("kubernetes/kustomization.yaml")["secretGenerator"]
    (name,) = secret["files"]
    version = Path(tempfile.mkdtemp(prefix="..", dir=volume))
    version.chmod(0o755)
    (version / name).write_text(run("docker", "run", "--rm", "--network=none", IMAGE, "keygen"))
    (version / name).chmod(POD["volumes"][0]["secret"]["defaultMode"])
    os.chown(version / name, 0, POD["securityContext"]["fsGroup"])
    (volume / "..new").symlink_to(version.name)
    (volume / "..new").replace(volume / "..data")
    if not (volume / name).is_symlink():
        (volume / name).symlink_to(f"..data/{name}")


def security_options() -> list[str]:
    pod, container = POD["securityContext"], CONTAINER["securityContext"]
    return [
        f"--user={pod['runAsUser']}:{pod['runAsGroup']}",
        f"--group-add={pod['fsGroup']}",
        f"--read-only={container['readOnlyRootFilesystem']}",
        f"--security-opt=no-new-privileges={not container['allowPrivilegeEscalation']}",
        *{"RuntimeDefault": []}[pod["seccompProfile"]["type"]],  # Docker applies its default.
        *(f"--cap-drop={name}" for name in container["capabilities"]["drop"]),
    ]


def start_pod(name: str, volume: Path) -> None:
    fields = {"metadata.name": name}
    environment = {
        each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
        for each in CONTAINER["env"]
    }
    (mount,) = CONTAINER["volumeMounts"]
    run(
        *("docker", "run", "--detach", f"--name={name}", f"--hostname={name}", "--network=pods"),
        f"--network-alias={name}.{STATEFUL['spec']['serviceName']}",
        f"--memory={CONTAINER['resources']['limits']['memory']}B",
        f"--volume={volume}:{mount['mountPath']}:{'ro' if mount['readOnly'] else 'rw'}",
        *(f"--env={variable}={value}" for variable, value in environment.items()),
        *security_options(),
        IMAGE,
        *(re.sub(r"\$\((\w+)\)", lambda m: environment[m[1]], each) for each in CONTAINER["args"]),
    )


def probe(pod: str) -> str:
    return inside(pod, "timeout", str(PROBE["timeoutSeconds"]), *PROBE["exec"]["command"])


def from_the_manual(word: str) -> list[str]:
    """The pod and the command of the manual's `kubectl exec` that has this word."""
    manual = (DEPLOY.parent / "docs/deploying.md").read_text()
    [(pod, command)] = re.findall(rf"kubectl exec (\S+) -- ([^`\n]*{word}[^`\n]*)", manual)
    return [pod, *shlex.split(command)]


class Pods(ContainerTest):
    def setUp(self) -> None:
        self.volume = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.volume.chmod(0o755)
        write_new_secret(self.volume)
        run("docker", "network", "create", "pods")
        self.addCleanup(run, "docker", "network", "rm", "pods")
        for pod in PODS:
            start_pod(pod, self.volume)
            self.addCleanup(run, "docker", "rm", "--force", pod)
        for pod in PODS:
            eventually(lambda: self.assertIn(pod, probe(pod)))

    def test_confined_pods_run_the_manuals_benchmark_and_stop_in_order(self) -> None:
        self.assertIn("tcp", inside(*from_the_manual("bench"), "--count", "100"))
        for pod in PODS:
            self.expect_confined(pod)
            self.expect_orderly_stop(pod)

    def test_the_manuals_signal_loads_a_changed_secret(self) -> None:
        pod, *reload = from_the_manual("HUP")
        write_new_secret(self.volume)
        with self.assertRaisesRegex(CommandFailed, "authenticat"):
            probe(pod)  # The probe reads the new key, and the node still has the old one.
        inside(pod, *reload)
        eventually(lambda: probe(pod))


if __name__ == "__main__":
    main()
