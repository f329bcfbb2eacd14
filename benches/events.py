"""Events: how soon an announced change is listed, and what a burst of them costs."""

import asyncio
import os
import time
from collections.abc import AsyncIterator

from rig import CLOUD, Row, Server, Sim, gateway, simulator

INSTANCES = int(os.environ.get("BENCH_EVENT_INSTANCES", 100_000))
BURST = 1000
LAG_WINDOW = 10
# Uneven, so that the changes fall at different points between two reads.
LAGS = (0, 0.35, 1.3, 2.0, 3.1, 5.55)
QUEUE = "/_sim/queues/events"


class Fleet:
    """Stops instances that have a tag of their own, and watches the listing of that tag."""

    def __init__(self, sim: Sim, server: Server, ids: list[str]) -> None:
        self.sim, self.server, self.unused = sim, server, ids
        self.changes = 0

    async def change(self, count: int, lag: float) -> float:
        """Seconds from when EC2 shows the last of `count` changes, or from their events, until all are listed."""
        self.changes += 1
        ids = [self.unused.pop() for _ in range(count)]
        await self.sim.call("PATCH", "/_sim/switches/ec2", {"read_lag_seconds": lag})
        for instance in ids:
            patch = {"state": "stopped", "tags": {"change": str(self.changes)}}
            changed_at = time.perf_counter()
            await self.sim.call("PATCH", f"/_sim/instances/{instance}", patch)
        await self.sim.call("POST", f"{QUEUE}/messages", [stopped(instance) for instance in ids])
        # The whole fleet is listed too, since correcting that listing is the slowest.
        paths = [f"{CLOUD}/instances?limit=1", f"{CLOUD}/instances?limit=1000&filter=tag:change={self.changes}"]
        async with asyncio.timeout(60):
            while len((await self.server.in_turn(paths))[1].json()["items"]) < count:
                await asyncio.sleep(0.02)
            await self.server.in_turn(paths[:1])
        return time.perf_counter() - changed_at - lag

    async def poll_until_settled(self) -> None:
        ends_at = time.perf_counter() + LAG_WINDOW + 2
        while time.perf_counter() < ends_at:
            await self.server.call("GET", f"{CLOUD}/instances?limit=1")
            await asyncio.sleep(0.02)


def stopped(instance: str) -> dict[str, object]:
    detail = {"instance-id": instance, "state": "stopped"}
    return {"source": "aws.ec2", "detail-type": "EC2 Instance State-change Notification", "detail": detail}


async def running_ids(server: Server, count: int) -> list[str]:
    first = f"{CLOUD}/instances?limit=1000&filter=instance-state-name=running"
    page = await server.call("GET", first)
    ids = [item["id"] for item in page["items"]]
    while len(ids) < count:
        page = await server.call("GET", f"{first}&cursor={page['next_cursor']}")
        ids += [item["id"] for item in page["items"]]
    return ids


async def run() -> AsyncIterator[Row]:
    async with simulator(INSTANCES) as sim:
        url = (await sim.call("PUT", QUEUE))["url"]
        async with gateway(sim, f'events_queue = "{url}"\ninventory = "1h"\ntimeout = "2m"') as server:
            await server.call("GET", f"{CLOUD}/instances?limit=1")
            fleet = Fleet(sim, server, await running_ids(server, 2 * BURST + len(LAGS)))

            slowest = max([await fleet.change(1, lag) for lag in LAGS])
            work = f"{INSTANCES:,} instances: one change, which EC2 shows 0 to {max(LAGS)} s after its event"
            yield Row(work, f"listed at most {slowest:.2f} s after EC2 shows it", "1 s", slowest <= 1)
            await fleet.poll_until_settled()

            for lag in (0, 2):
                await sim.reset_calls()
                delay = await fleet.change(BURST, lag)
                await fleet.poll_until_settled()
                calls = await sim.calls()
                work = f"{INSTANCES:,} instances: a burst of {BURST:,} events, with EC2 lagging by {lag} s"
                yield Row(work, f"{calls} calls; listed {delay:.2f} s after EC2 shows it", "10 calls", calls <= 10)
