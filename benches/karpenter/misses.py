"""One cluster grows from nothing and shrinks again while EC2 lags. No answer may lack a node that EC2 shows."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from rig import Row, simulator

from .account import LAG_SECONDS, SETTINGS, add_key, proxied, slow_down
from .cluster import Cluster, running_cluster
from .ec2 import Ec2, Params, States
from .provider import CLUSTER_TAG, LIVE, filters, probe

NAME = "blue"
WAVES = 20
PATIENCE_SECONDS = 600


@dataclass
class Judge:
    direct: Ec2
    through: Ec2
    answers: Counter[str] = field(default_factory=Counter)
    missed: Counter[str] = field(default_factory=Counter)

    async def describe(self, params: Params) -> States:
        shown = await self.direct.describe(params)
        answer = await self.through.describe(params)
        if absent := shown.keys() - answer.keys():
            # A node may have been terminated between the two calls. None ever comes back.
            absent &= (await self.direct.describe(params)).keys()
        kind = "lookups" if "InstanceId.1" in params else "listings"
        self.answers[kind] += 1
        self.missed[kind] += len(absent)
        return answer

    def __str__(self) -> str:
        return " and ".join(
            f"{self.missed[kind]:,} misses in {self.answers[kind]:,} {kind}" for kind in ("listings", "lookups")
        )


async def in_waves(
    cluster: Cluster, count: int, seconds: float, work: Callable[[int], Coroutine[Any, Any, None]]
) -> None:
    async with asyncio.TaskGroup() as tasks:
        for wave in range(WAVES):
            for number in range(wave, count, WAVES):
                tasks.create_task(work(number))
            await cluster.sleep(seconds / WAVES)


@asynccontextmanager
async def grown(nodes: int, speed: float, settings: str, bypass: bool = False) -> AsyncIterator[tuple[Cluster, Judge]]:
    async with simulator(0) as sim, proxied(sim, settings, [NAME]) as [through], asyncio.timeout(PATIENCE_SECONDS):
        # The judge's calls would use up the account's limit.
        await sim.call("DELETE", "/_sim/throttle")
        await slow_down(sim, boot_seconds=15 / speed, stop_seconds=5 / speed)
        judge = Judge(await add_key(sim), through)
        await probe(through, NAME)
        async with running_cluster(NAME, judge.direct if bypass else through, judge.describe, speed) as cluster:
            cluster.start_listing()
            await in_waves(cluster, nodes, 30, lambda _: cluster.add_node())
            yield cluster, judge


async def whole_life(nodes: int, speed: float, label: str) -> Row:
    async with grown(nodes, speed, SETTINGS[label]) as (cluster, judge):
        await in_waves(cluster, nodes, 20, lambda number: cluster.remove_node(cluster.launched[number]))
        left = await judge.direct.describe(filters((f"tag:{CLUSTER_TAG}", [NAME]), LIVE))
    return Row(
        f"{nodes:,} nodes come and go while EC2 lags by {LAG_SECONDS} s, with {label}",
        f"{judge}; {cluster.tagged} tagged, {len(left)} left behind",
        "no miss, and none left",
        judge.missed.total() == 0 and not left,
    )


async def control(nodes: int, speed: float) -> Row:
    async with grown(nodes, speed, "", bypass=True) as (_, judge):
        work = f"A check of the judge: {nodes:,} nodes are launched behind the gateway's back"
    return Row(work, str(judge), "some misses", judge.missed.total() > 0)


async def measure(nodes: int, speed: float = 1) -> list[Row]:
    """`speed` hurries the controllers and the machines, and leaves the lag, the batchers and the gateway alone."""
    runs = [whole_life(nodes, speed, label) for label in SETTINGS]
    return await asyncio.gather(*runs, control(min(nodes, 100), speed))
