"""Runs the autoscaler with short waits, and reads what it complains of."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from cluster import Cluster
from processes import Api, Processes, free_address

FLAGS = [
    "--cloud-provider=externalgrpc",
    "--leader-elect=false",
    "--expander=priority",
    "--scan-interval=2s",
    "--scale-down-delay-after-add=4s",
    "--scale-down-unneeded-time=4s",
    "--unremovable-node-recheck-timeout=2s",
    "--node-delete-delay-after-taint=1s",
    "--v=4",
]
# A panic, an error or fatal line, or a failed RPC, which it logs as mere information.
COMPLAINT = re.compile(r"^panic|^fatal error|Observed a panic|^[EF]\d{4} |Error on gRPC call")


@dataclass(frozen=True)
class Autoscaler:
    api: Api
    log: Path

    def metric(self, pattern: str) -> int:
        lines = re.findall(rf"^cluster_autoscaler_{pattern} (\S+)$", self.api.text("GET", "/metrics"), re.MULTILINE)
        return int(sum(map(float, lines)))

    def loops(self) -> int:
        return self.metric('function_duration_seconds_count{function="main"}')

    def complaints(self) -> list[str]:
        lines = [line for line in self.log.read_text().splitlines() if COMPLAINT.search(line)]
        failed = self.metric("errors_total{.*}")
        return [f"{failed} loops failed", *lines] if failed else lines


def prefer(cluster: Cluster, group_id: str) -> None:
    """Has the priority expander choose this group whenever it can."""
    priorities = f"20: ['^{re.escape(group_id)}$']\n10: ['.*']\n"
    config = {"metadata": {"name": "cluster-autoscaler-priority-expander"}, "data": {"priorities": priorities}}
    cluster.api.call("POST", "/api/v1/namespaces/kube-system/configmaps", config)


def start_autoscaler(processes: Processes, binary: Path, cluster: Cluster, config: dict[str, str]) -> Autoscaler:
    address, file = free_address(), processes.write("cloud-config.yaml", json.dumps(config))
    places = [f"--address={address}", f"--kubeconfig={cluster.kubeconfig}", f"--cloud-config={file}"]
    processes.start("autoscaler", binary, *places, *FLAGS)
    autoscaler = Autoscaler(Api(f"http://{address}"), processes.log("autoscaler"))
    processes.until("the autoscaler loops", lambda: autoscaler.api.answers("/metrics") and autoscaler.loops() > 0)
    return autoscaler
