"""Five clusters in one account, in a steady state: the DescribeInstances calls that reach EC2."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from rig import Row, Sim, simulator

from .account import SETTINGS, add_key, proxied, slow_down
from .cluster import Cluster, running_cluster
from .ec2 import Params
from .provider import create_fleet, probe

NAMES = [f"cluster-{number}" for number in range(5)]
NODE_LIFE_SECONDS = 6 * 3600
NODES_AT_ONCE = range(1, 6)
WARM_UP_SECONDS = 60
# One period of the collectors.
COUNTED_SECONDS = 120


async def at_random(cluster: Cluster, nodes: int, seed: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Starts `work` for a few nodes at a time, `nodes` times in a node's life on average."""
    chance = random.Random(seed)
    rate = nodes / NODE_LIFE_SECONDS / (sum(NODES_AT_ONCE) / len(NODES_AT_ONCE))
    while True:
        await cluster.sleep(chance.expovariate(rate))
        for _ in range(chance.choice(NODES_AT_ONCE)):
            cluster.spawn(work())


def start_workload(cluster: Cluster, name: str, nodes: list[str]) -> None:
    cluster.provider.known.update(nodes)
    cluster.start_listing(random.Random(f"{name} phases"))
    cluster.spawn(at_random(cluster, len(nodes), f"{name} launches", cluster.add_node))
    cluster.spawn(at_random(cluster, len(nodes), f"{name} removals", lambda: cluster.remove_node(nodes.pop())))


def kind_of(params: Params, launched: set[str]) -> str:
    ids = {value for value in params.values() if value.startswith("i-")}
    if not ids:
        return "pages of listings" if "Filter.1.Name" in params else "pages of crawls"
    if ids <= launched:
        return "for new nodes"
    return "for new and leaving nodes" if ids & launched else "for leaving nodes"


async def tally(sim: Sim, clusters: list[Cluster]) -> Counter[str]:
    log = await sim.call("GET", "/_sim/calls/DescribeInstances")
    if len(log["items"]) != log["count"]:
        raise RuntimeError("the simulator's log of calls has overflowed")
    launched = {instance for cluster in clusters for instance in cluster.launched}
    return Counter(kind_of(call["params"], launched) for call in log["items"])


async def count_calls(nodes: int, settings: str | None) -> Counter[str]:
    """Without `settings`, there is no gateway."""
    async with simulator(0) as sim, AsyncExitStack() as stack:
        direct, fleets = await add_key(sim), []
        for name in NAMES:
            await probe(direct, name)
            fleets.append(await create_fleet(direct, name, nodes))
        await slow_down(sim, boot_seconds=15, stop_seconds=45)
        clients = [direct] * len(NAMES)
        if settings is not None:
            clients = await stack.enter_async_context(proxied(sim, settings, NAMES))
        clusters = []
        for name, ec2, fleet in zip(NAMES, clients, fleets, strict=True):
            clusters.append(await stack.enter_async_context(running_cluster(name, ec2, ec2.describe)))
            start_workload(clusters[-1], name, fleet)
        await asyncio.sleep(WARM_UP_SECONDS)
        await sim.reset_calls()
        await asyncio.sleep(COUNTED_SECONDS)
        return await tally(sim, clusters)


def itemized(calls: Counter[str]) -> str:
    return f"{calls.total()} calls ({', '.join(f'{count} {kind}' for kind, count in calls.most_common())})"


async def measure(nodes: int) -> list[Row]:
    direct, *others = await asyncio.gather(*(count_calls(nodes, settings) for settings in [None, *SETTINGS.values()]))
    rows = [Row(f"{len(NAMES)} clusters of {nodes:,} nodes for {COUNTED_SECONDS} s, directly", itemized(direct))]
    for label, calls in zip(SETTINGS, others, strict=True):
        share = calls.total() / direct.total()
        rows.append(
            Row(
                f"Through the gateway, with {label}", f"{share:.2f} of that: {itemized(calls)}", "a fifth", share <= 0.2
            )
        )
    return rows
