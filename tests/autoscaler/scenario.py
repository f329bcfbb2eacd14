"""Grow from zero and shrink; then the same again while the preferred group is out of capacity."""

from collections.abc import Callable

from autoscaler import Autoscaler
from clouds import Group
from cluster import PODS
from kubelets import Kubelets, register
from processes import Api, Failure, Processes

SIZE = 3
LABELS = {"example.com/pool": "batch"}
TAINTS = {"dedicated": "batch:NoSchedule"}
STEPS = ("Grow from zero", "Shrink", "Move to the second", "Shrink again")

# One fits on a node.
POD = {
    "containers": [{"name": "work", "image": "none", "resources": {"requests": {"cpu": "1500m", "memory": "1Gi"}}}],
    "nodeSelector": LABELS,
    "tolerations": [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}],
    "terminationGracePeriodSeconds": 0,
}


class Scenario:
    def __init__(self, processes: Processes, api: Api, sim: Api, provider: str) -> None:
        self.processes, self.api = processes, api
        self.first = Group.create(sim, provider, "first", LABELS, TAINTS)
        self.second = Group.create(sim, provider, "second", LABELS, TAINTS)
        # Only their templates tell the autoscaler that these would not take the pods.
        self.unfit = [
            Group.create(sim, provider, "unlabelled", {}, TAINTS),
            Group.create(sim, provider, "tainted", LABELS, {"dedicated": "other:NoSchedule"}),
        ]
        self.kubelets = Kubelets(api, [self.first, self.second, *self.unfit])
        register(api, "in-no-group", {}, {})

    def until(self, what: str, holds: Callable[[], bool]) -> float:
        def look() -> bool:
            self.kubelets.sync()
            return holds()

        return self.processes.until(what, look)

    def grow(self, group: Group) -> float:
        for number in range(SIZE):
            self.api.call("POST", PODS, {"metadata": {"name": f"work-{number}"}, "spec": POD})

        def placed() -> bool:
            nodes = [pod["spec"].get("nodeName") for pod in self.api.call("GET", PODS)["items"]]
            return [self.kubelets.registered.get(node) for node in nodes] == [group] * SIZE

        return self.until(f"the pods are on nodes of {group.id}", placed)

    def shrink(self, group: Group) -> float:
        self.api.call("DELETE", PODS)
        return self.until(f"{group.id} is empty", lambda: not self.kubelets.registered and not group.truth()["desired"])

    def play(self, autoscaler: Autoscaler) -> list[float]:
        """Returns the seconds of each of `STEPS`."""
        seconds = [self.grow(self.first), self.shrink(self.first)]
        self.first.run_out_of_capacity()
        seconds.append(self.grow(self.second))
        self.until("the first group's target is 0 again", lambda: self.first.truth()["desired"] == 0)
        seconds.append(self.shrink(self.second))

        # A late repeat would show in these loops.
        loops = autoscaler.loops()
        self.until("three more loops have run", lambda: autoscaler.loops() >= loops + 3)
        faults = [
            *audit(self.first, asked=2 * SIZE, delivered=SIZE),
            *audit(self.second, asked=SIZE, delivered=SIZE),
            *(fault for group in self.unfit for fault in audit(group, asked=0, delivered=0)),
            *autoscaler.complaints(),
        ]
        if faults:
            raise Failure("\n".join(faults[:20]))
        return seconds

    def writes(self) -> int:
        return sum(len(group.truth()["writes"]) for group in self.kubelets.groups)


def audit(group: Group, asked: int, delivered: int) -> list[str]:
    """Checks that each node was asked for once, and then either removed by name or cancelled, once."""
    truth = group.truth()
    resizes = [write["desired_after"] - write["desired_before"] for write in truth["writes"] if not write["node"]]
    removed = [write["node"] for write in truth["writes"] if write["node"]]
    figures = {
        "nodes asked for": (sum(step for step in resizes if step > 0), asked),
        "nodes cancelled": (-sum(step for step in resizes if step < 0), asked - delivered),
        "resizes that changed nothing": (resizes.count(0), 0),
        "removals by name": (len(removed), delivered),
        "distinct nodes removed": (len(set(removed)), delivered),
        "nodes that the cloud chose to remove": (sum(gone["cause"] != "named" for gone in truth["removals"]), 0),
        "as its last target": (truth["desired"], 0),
    }
    return [f"{group.id}: {seen} {what}, not {due}" for what, (seen, due) in figures.items() if seen != due]
