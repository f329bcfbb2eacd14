"""The inventory: calls, time and memory as the fleet grows."""

import asyncio
import math
import time
from collections.abc import AsyncIterator

from rig import CLOUD, Row, Server, Sim, gateway, median_ms, p99_ms, simulator

EVERYTHING = "/ec2/aws?Action=DescribeInstances&Version=2016-11-15"
CALLERS = 8


def named(number: int) -> str:
    return f"{CLOUD}/instances?filter=tag:Name=node-{number}&filter=instance-state-name=pending,running,stopped"


async def until_crawled(sim: Sim, calls: int) -> None:
    async with asyncio.timeout(600):
        while await sim.calls() < calls:
            await asyncio.sleep(0.1)


async def many_filters() -> Row:
    async with simulator(20_000) as sim, gateway(sim, 'inventory = "5m"') as server:
        replies = await asyncio.gather(*(server.request("GET", named(number)) for number in range(200)))
        found, calls = sum(len(reply.json()["items"]) for reply in replies), await sim.calls()
    work = "200 clients with different filters over 20,000 instances, cold"
    return Row(work, f"{calls} calls, {found} instances found", "the crawl's 20 calls", calls <= 20 and found > 100)


async def queries(server: Server, size: int) -> AsyncIterator[Row]:
    replies = await server.in_turn(named(number * 7) for number in range(1000))
    median, p99 = median_ms(replies), p99_ms(replies)
    yield Row(
        f"{size:,} instances: a selective filter", f"median {median:.2f} ms, p99 {p99:.2f} ms", "under 2 ms", p99 < 2
    )
    scans = await server.in_turn(f"{CLOUD}/instances?filter=tag:Name=*-{number}" for number in range(20))
    yield Row(f"{size:,} instances: a new filter with only wildcards", f"median {median_ms(scans):.1f} ms")


async def growth(size: int) -> AsyncIterator[Row]:
    pages = math.ceil(size / 1000)
    # Long enough for a crawl within half of the default budget.
    interval = max(10, pages // 3)
    async with simulator(size) as sim, gateway(sim, f'inventory = "{interval}s"\ntimeout = "2m"') as server:
        started = time.perf_counter()
        await server.call("GET", f"{CLOUD}/instances?limit=1")
        yield Row(
            f"{size:,} instances: first crawl", f"{time.perf_counter() - started:.1f} s, {await sim.calls()} calls"
        )
        async for row in queries(server, size):
            yield row

        before = server.memory_mib()
        listings = asyncio.gather(*(server.request("GET", EVERYTHING, keep=False) for _ in range(CALLERS)))
        during = before
        while not listings.done():
            during = max(during, server.memory_mib())
            await asyncio.sleep(0.01)
        xml_mib = min(reply.size for reply in listings.result()) / 2**20
        yield Row(
            f"{size:,} instances: {CALLERS} full listings at once, {xml_mib:.0f} MiB each",
            f"{median_ms(listings.result()) / 1000:.1f} s, memory up {during - before:.0f} MiB",
            "less than one copy",
            during - before < xml_mib,
        )

        for instance in (await sim.instance_ids())[::100]:
            await sim.call("PATCH", f"/_sim/instances/{instance}", {"tags": {"changed": "yes"}})
        await until_crawled(sim, (await sim.calls() // pages + 2) * pages + 1)
        peak = server.memory_mib("VmHWM")
        work = f"{size:,} instances: peak memory over several crawls, 1% changed"
        yield Row(work, f"{peak:.0f} MiB, {peak / xml_mib:.2f} times the XML", "at most twice", peak <= 2 * xml_mib)


async def run() -> AsyncIterator[Row]:
    yield await many_filters()
    for size in (10_000, 20_000, 100_000):
        async for row in growth(size):
            yield row
