"""The inventory: calls, time, CPU and memory as the fleet grows."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from client import Connection, Reply
from crawls import crawling, meanwhile, profile_of_restart, restart, retag, until_crawling, until_saved
from profiles import top_costs
from rig import BINARY, CLOUD, Row, Server, Sim, at_most, gateway, median_ms, p99_ms, simulator

EVERYTHING = "/ec2/aws?Action=DescribeInstances&Version=2016-11-15"
CALLERS = 8
MILLION = 1_000_000
# By the fleet's size: the seconds between crawls, which leave time to save each one, and the most MiB.
SIZES = {10_000: (8, 70), 100_000: (25, 160), MILLION: (150, 1024)}


@dataclass
class Costs:
    peak_mib: float = 0
    first_cpu_seconds: float = 0
    unchanged_cpu_seconds: float = 0


def named(number: int) -> str:
    return f"{CLOUD}/instances?filter=tag:Name=node-{number}&filter=instance-state-name=pending,running,stopped"


def by_wildcard(numbers: int) -> list[str]:
    return [f"{CLOUD}/instances?filter=tag:Name=*-{number}" for number in range(numbers)]


async def many_filters() -> Row:
    async with simulator(20_000) as sim, gateway(sim, 'inventory = "5m"') as server:
        replies = await asyncio.gather(*(server.request("GET", named(number)) for number in range(200)))
        found, calls = sum(len(reply.json()["items"]) for reply in replies), await sim.calls()
    work = "200 clients with different filters over 20,000 instances, cold"
    return Row(work, f"{calls} calls, {found} instances found", "the crawl's 20 calls", calls <= 20 and found > 100)


async def queries(server: Server, size: int) -> AsyncIterator[Row]:
    replies = await server.in_turn(named(number * (size // 1000)) for number in range(1000))
    median, found = median_ms(replies), sum(len(reply.json()["items"]) for reply in replies)
    measured = f"median {median:.2f} ms, p99 {p99_ms(replies):.2f} ms"
    yield Row("a selective filter", measured, "median under 1 ms", median < 1 and found > 900)
    scans = await server.in_turn(by_wildcard(20))
    yield at_most("a new filter with only wildcards", median_ms(scans), "ms", 20 if size == 100_000 else None)
    absent = await server.in_turn(f"{CLOUD}/instances?filter=tag:none=*{number}*" for number in range(20))
    yield at_most("the same, on a tag that none has", median_ms(absent), "ms", None)
    pages = await server.in_turn(f"{CLOUD}/instances?limit=1000" for _ in range(2))
    yield Row(
        "a REST page of 1,000", f"{median_ms(pages[:1]):.0f} ms, and {median_ms(pages[1:]):.0f} ms when read again"
    )


async def full_listings(server: Server, size: int) -> Row:
    before = server.memory_mib()
    listings = asyncio.gather(*(server.request("GET", EVERYTHING, keep=False) for _ in range(CALLERS)))
    during = before
    while not listings.done():
        during = max(during, server.memory_mib())
        await asyncio.sleep(0.01)
    xml_bytes = min(reply.size for reply in listings.result())
    work = f"{CALLERS} full listings at once, with {xml_bytes / size:,.0f} bytes an instance"
    measured = f"{median_ms(listings.result()) / 1000:.1f} s, memory up {during - before:.0f} MiB"
    return Row(work, measured, "less than one copy", (during - before) * 2**20 < xml_bytes)


async def cpu_of_next_crawl(server: Server) -> float:
    """With saving it, and with whatever the gateway does while it waits for it."""
    before = server.cpu_seconds()
    await until_crawling(server)
    await until_saved(server)
    return server.cpu_seconds() - before


async def reads_during_next_crawl(sim: Sim, server: Server, size: int) -> Row:
    ids = [item["id"] for item in (await server.call("GET", f"{CLOUD}/instances?limit=1000"))["items"]]

    async def read(connection: Connection, number: int) -> Reply:
        return await connection.request("GET", f"{CLOUD}/instances/{ids[number % len(ids)]}")

    await until_crawling(server)
    started, cpu_before = time.perf_counter(), {it: it.cpu_seconds() for it in (server, sim)}
    replies = await meanwhile(server, until_saved(server), read)
    busy = [(it.cpu_seconds() - before) / (time.perf_counter() - started) for it, before in cpu_before.items()]
    p99, slowest = p99_ms(replies), max(reply.seconds for reply in replies) * 1000
    measured = f"p99 {p99:.2f} ms, slowest {slowest:.0f} ms of {len(replies):,}"
    measured += f"; the gateway took {busy[0]:.2f} cores and the simulator {busy[1]:.2f}"
    work = "cached reads during a crawl with 1% changed"
    return Row(work, measured, "p99 under 5 ms", p99 < 5) if size == MILLION else Row(work, measured)


async def crawls(sim: Sim, server: Server, size: int, costs: Costs) -> AsyncIterator[Row]:
    def per_instance(crawl: str, cpu_seconds: float, most: float | None) -> Row:
        # In a small fleet, the start of the process counts for too much.
        return at_most(f"CPU an instance, {crawl}", cpu_seconds * 1e6 / size, "µs", most if size > 10_000 else None)

    served, saved = await until_saved(server)
    costs.first_cpu_seconds = server.cpu_seconds()
    yield Row("first crawl", f"served after {served:.1f} s, saved after {saved:.1f} s, {await sim.calls()} calls")
    yield per_instance("first crawl, with saving it", costs.first_cpu_seconds, 40)
    costs.unchanged_cpu_seconds = await cpu_of_next_crawl(server)
    yield per_instance("unchanged crawl", costs.unchanged_cpu_seconds, 15)

    await retag(sim, 100)
    yield await reads_during_next_crawl(sim, server, size)
    async for row in queries(server, size):
        yield row
    if size < MILLION:
        yield await full_listings(server, size)
    await until_saved(server)
    await retag(sim, 100)
    await sim.call("PATCH", "/_sim/switches/ec2", {"reversed_lists": True})
    yield per_instance("1% changed, and all lists in a new order", await cpu_of_next_crawl(server), None)
    costs.peak_mib = server.memory_mib("VmHWM")
    yield at_most("peak memory over all that", costs.peak_mib, "MiB", SIZES[size][1])
    in_use = f"{server.memory_mib('RssFile'):.0f} MiB of program files, {server.memory_mib('RssAnon'):.0f} MiB of data"
    yield Row("memory afterwards", in_use)


async def growth(size: int, costs: Costs) -> AsyncIterator[Row]:
    with tempfile.TemporaryDirectory(dir=Path(BINARY).parent) as folder:
        database = Path(folder, "fleetgate.db")
        async with simulator(size, estate=True) as sim:
            async with crawling(sim, SIZES[size][0], str(database)) as server:
                async for row in crawls(sim, server, size, costs):
                    yield row
            yield at_most("SQLite's file", database.stat().st_size / 2**20, "MiB", None)
            yield await restart(sim, str(database), "a restart", 15 if size == MILLION else None)
            if size == MILLION:
                yield await profile_of_restart(sim, str(database))


async def profiles() -> AsyncIterator[Row]:
    async with simulator(100_000, estate=True) as sim, crawling(sim, SIZES[100_000][0]) as server:
        yield await top_costs("a first crawl", server, until_saved(server))
        yield await top_costs("a filter with only wildcards", server, server.in_turn(by_wildcard(100)))
        yield await top_costs("an unchanged crawl", server, cpu_of_next_crawl(server))


async def run() -> AsyncIterator[Row]:
    yield await many_filters()
    largest = int(os.environ.get("BENCH_MAX_INSTANCES", MILLION))
    costs = {size: Costs() for size in SIZES if size <= largest}
    for size in costs:
        async for row in growth(size, costs[size]):
            yield Row(f"{size:,} instances: {row.work}", row.measured, row.target, row.met)
    async for row in profiles():
        yield row
    if MILLION in costs:
        small, large = costs[100_000], costs[MILLION]
        for what, ratio in [
            ("peak memory", large.peak_mib / small.peak_mib),
            ("CPU of a first crawl", large.first_cpu_seconds / small.first_cpu_seconds),
            ("CPU of an unchanged crawl", large.unchanged_cpu_seconds / small.unchanged_cpu_seconds),
        ]:
            yield at_most(f"From 100,000 instances to 1,000,000: {what}", ratio, "times", 10)
