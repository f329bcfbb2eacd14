"""Lookups on a cold cache. Every run has a new gateway, and every row gives its worst run."""

import asyncio
import random
from collections.abc import AsyncIterator

from client import Connection, Reply
from rig import CLOUD, Row, Server, Sim, gateway, median_ms, simulator

RUNS = 3
UNKNOWN = "i-f0000000000000001"


def path(instance: str) -> str:
    return f"{CLOUD}/instances/{instance}"


def answered(replies: list[Reply], ids: list[str]) -> int:
    """Counts the callers who got their own instance, or 404 for the one that does not exist."""
    return sum(
        reply.status == 404 if instance == UNKNOWN else reply.status == 200 and reply.json()["id"] == instance
        for reply, instance in zip(replies, ids, strict=True)
    )


async def at_once(server: Server, ids: list[str]) -> list[Reply]:
    connections = [await Connection.open(server.port) for _ in ids]
    replies = await asyncio.gather(*(c.request("GET", path(i)) for c, i in zip(connections, ids, strict=True)))
    for connection in connections:
        connection.close()
    return replies


async def serial(sim: Sim, ids: list[str]) -> AsyncIterator[Row]:
    first, slowest = 0.0, 0.0
    for _ in range(RUNS):
        async with gateway(sim) as server:
            times = [reply.seconds * 1000 for reply in await server.in_turn(map(path, ids[:30]))]
        first, slowest = max(first, times[0]), max(slowest, *times)
    yield Row("One lookup", f"{first:.0f} ms", "at most 62 ms", first <= 62)
    yield Row("30 lookups, one after another", f"slowest {slowest:.0f} ms", "at most 100 ms each", slowest <= 100)


async def burst(sim: Sim, ids: list[str], throttled_seconds: float = 0) -> tuple[int, int, int]:
    """The most calls, the fewest answers, and the most calls when the callers ask again."""
    runs = []
    for _ in range(RUNS):
        async with gateway(sim) as server:
            await sim.reset_calls()
            if throttled_seconds:
                await sim.call("POST", "/_sim/faults", {"action": "DescribeInstances", "fault": "throttle"})
            asking = asyncio.create_task(at_once(server, ids))
            if throttled_seconds:
                await asyncio.sleep(throttled_seconds)
                await sim.call("DELETE", "/_sim/faults")
            replies, calls = await asking, await sim.calls()
            await at_once(server, ids)
            runs.append((calls, answered(replies, ids), await sim.calls() - calls))
    return max(run[0] for run in runs), min(run[1] for run in runs), max(run[2] for run in runs)


async def stream(sim: Sim, ids: list[str], even: bool) -> Row:
    async def arrive(server: Server, delay: float, instance: str) -> Reply:
        await asyncio.sleep(delay)
        return await server.request("GET", path(instance))

    calls, median, fewest = 0, 0.0, len(ids)
    for seed in range(RUNS):
        chance = random.Random(seed)
        delays = [n / 50 if even else chance.uniform(0, 10) for n in range(len(ids))]
        async with gateway(sim) as server:
            await sim.reset_calls()
            replies = await asyncio.gather(*(arrive(server, *pair) for pair in zip(delays, ids, strict=True)))
        calls, median = max(calls, await sim.calls()), max(median, median_ms(replies))
        fewest = min(fewest, answered(replies, ids))
    return Row(
        f"50 new ids a second for 10 s, {'even' if even else 'random'} arrivals",
        f"{calls} calls, median {median:.0f} ms",
        "at most 30 calls and 300 ms",
        calls <= 30 and median <= 300 and fewest == len(ids),
    )


async def run() -> AsyncIterator[Row]:
    async with simulator(2000) as sim:
        ids = await sim.instance_ids()
        async for row in serial(sim, ids):
            yield row
        calls, good, again = await burst(sim, ids[:1000])
        met = calls <= 4 and again == 0 and good == 1000
        yield Row("1,000 at once", f"{calls} calls; {again} when repeated", "at most 4; none when repeated", met)
        for work, asked, throttled, most in [
            ("499 known ids and one unknown", [*ids[:250], UNKNOWN, *ids[250:499]], 0, 7),
            ("500 while the cloud throttles for 5 s", ids[:500], 5, 15),
        ]:
            calls, good, _ = await burst(sim, asked, throttled)
            target = f"at most {most} calls, all answered"
            yield Row(work, f"{calls} calls, {good} answered", target, calls <= most and good == 500)
        for even in (True, False):
            yield await stream(sim, ids[:500], even)
