"""The chart's release on a real kube-apiserver."""

import json
import subprocess
from pathlib import Path
from typing import Any

from cluster import start_cluster
from processes import ENVIRONMENT, Failure, Processes

CHART = Path(__file__).resolve().parents[2] / "deploy/chart"
NAMESPACE = "gateway"


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Failure(f"it is not so that {what}")
    print(f"ok  {what}", flush=True)


class Release:
    def __init__(self, processes: Processes, programs: dict[str, Path]) -> None:
        self.processes, self.programs = processes, programs
        self.cluster = start_cluster(processes, programs)

    def run(self, program: str, *arguments: str | Path, text: str = "") -> str:
        options = [f"--kubeconfig={self.cluster.kubeconfig}", f"--namespace={NAMESPACE}"]
        command: list[str | Path] = [self.programs[program], *options, *arguments]
        environment = {**ENVIRONMENT, "HOME": str(self.processes.folder)}
        done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Failure(done.stderr)
        return done.stdout

    def get(self, kind: str, name: str = "fleetgate") -> Any:
        return json.loads(self.run("kubectl", "get", kind, name, "--output=json"))

    def install(self, values: dict[str, Any]) -> None:
        # Under another name, since kubectl would merge with the installed objects otherwise than Helm does.
        rendered = self.run("helm", "template", "trial", CHART, "--values=-", text=json.dumps(values))
        self.run("kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-", text=rendered)
        self.run("helm", "upgrade", "--install", "fleetgate", CHART, "--values=-", text=json.dumps(values))

    def refusal(self, values: dict[str, Any]) -> str:
        try:
            self.install(values)
        except Failure as failure:
            return str(failure)
        return ""

    def pod(self) -> Any:
        return self.get("deployment")["spec"]["template"]["spec"]

    def admits(self, pod: Any) -> bool:
        alone = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "fleetgate"}, "spec": pod}
        return "created" in self.run("kubectl", "create", "--dry-run=server", "--filename=-", text=json.dumps(alone))

    def has(self, kind: str) -> bool:
        return bool(self.run("kubectl", "get", kind, "fleetgate", "--ignore-not-found"))
