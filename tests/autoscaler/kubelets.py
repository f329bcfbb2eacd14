"""Plays the kubelets and the cloud's controller. It knows the simulator, and never asks the gateway."""

from datetime import UTC, datetime
from typing import Any

from clouds import Group
from cluster import NODES
from processes import Api

TENCENT_ZONE_IDS = {"ap-guangzhou-3": 100003, "ap-guangzhou-4": 100004, "ap-guangzhou-6": 100006}
RESOURCES = {"cpu": "2", "memory": "8Gi", "pods": "110"}


def provider_id(provider: str, instance: Any) -> str:
    if provider == "aws":
        return f"aws:///{instance['zone']}/{instance['id']}"
    if provider == "tencent":
        return f"qcloud:///{TENCENT_ZONE_IDS[instance['zone']]}/{instance['id']}"
    return str(instance["id"])


def node_name(instance_id: str) -> str:
    return f"node-{instance_id.rsplit('.', 1)[-1][-40:]}"


def register(api: Api, name: str, labels: dict[str, str], taints: dict[str, str], provider_id: str = "") -> None:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now, "lastTransitionTime": now}
    parts = [(key, *rest.split(":")) for key, rest in taints.items()]
    node = {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **labels}},
        "spec": {
            "providerID": provider_id,
            "taints": [{"key": key, "value": value, "effect": effect} for key, value, effect in parts],
        },
        "status": {"capacity": RESOURCES, "allocatable": RESOURCES, "conditions": [ready]},
    }
    api.call("POST", NODES, node)


class Kubelets:
    def __init__(self, api: Api, groups: list[Group]) -> None:
        self.api, self.groups = api, groups
        self.registered: dict[str, Group] = {}

    def sync(self) -> None:
        """Registers a Node for each instance that runs, and removes those whose instance is gone."""
        existing = set()
        for group in self.groups:
            for instance in group.truth()["nodes"]:
                name = node_name(instance["id"])
                existing.add(name)
                if instance["state"] == "running" and name not in self.registered:
                    register(self.api, name, group.labels, group.taints, provider_id(group.provider, instance))
                    self.registered[name] = group
        for name in self.registered.keys() - existing:
            self.api.call("DELETE", f"{NODES}/{name}")
            del self.registered[name]
