"""Node groups: calls, time and memory as their number grows, and the dashboard at full size."""

import asyncio
import time
from collections.abc import AsyncIterator

from rig import CLOUD, Row, Server, Sim, gateway, median_ms, p99_ms, simulator

NODES_EACH = 50
SETTINGS = 'allow_writes = true\nrefresh = "1h"\ndiscover_tags = { bench = "*" }\n'


async def create_groups(sim: Sim, count: int) -> list[str]:
    """Returns one node of each."""
    nodes = []
    for number in range(count):
        group = {"provider": "aws", "name": f"g{number}", "desired": NODES_EACH, "tags": {"bench": "yes"}}
        nodes.append(
            (await sim.call("POST", "/_sim/groups", {**group, "launch_name": f"t{number % 10}"}))["members"][0]
        )
    return nodes


async def until_loaded(server: Server, count: int) -> None:
    async with asyncio.timeout(300):
        while True:
            groups = (await server.call("GET", f"{CLOUD}/node-groups"))["items"]
            if len(groups) == count and all(group["instance_type"] for group in groups):
                return
            await asyncio.sleep(0.2)


async def reads_beside_a_write(sim: Sim, server: Server) -> Row:
    await sim.call("PUT", "/_sim/latency", {"seconds": 2})
    slow = asyncio.gather(
        server.call("POST", f"{CLOUD}/node-groups/g0/increase", {"delta": 1}),
        server.call("POST", f"{CLOUD}/node-groups/g1/refresh"),
    )
    replies = []
    while not slow.done():
        replies += await server.in_turn(f"{CLOUD}/node-groups/g{number % 2}/target-size" for number in range(10))
        await asyncio.sleep(0.05)
    slow.result()
    slowest = max(reply.seconds for reply in replies) * 1000
    work = "Reads of a group during its write or refresh, the cloud taking 2 s a call"
    return Row(work, f"slowest {slowest:.1f} ms of {len(replies)}", "never wait for the cloud", slowest < 100)


async def growth(count: int, owner_ms: dict[int, float]) -> AsyncIterator[Row]:
    async with simulator(1) as sim:
        nodes = await create_groups(sim, count)
        async with gateway(sim, SETTINGS) as server:
            await until_loaded(server, count)
            await asyncio.sleep(3)
            await sim.reset_calls()
            started = time.perf_counter()
            await server.call("POST", f"{CLOUD}/refresh")
            seconds, calls = time.perf_counter() - started, (await sim.call("GET", "/_sim/calls"))["total"]
            measured = f"{calls} calls, {seconds:.1f} s, peak memory {server.memory_mib('VmHWM'):.0f} MiB"
            yield Row(
                f"Refresh {count:,} groups with {count * NODES_EACH:,} nodes", measured, "at most 25 calls", calls <= 25
            )
            paths = (f"{CLOUD}/instances/{nodes[number % count]}/node-group" for number in range(5000))
            owner_ms[count] = median_ms(await server.in_turn(paths))
            if count == 1000:
                yield await reads_beside_a_write(sim, server)


async def overview() -> Row:
    async with simulator(100_000 - 1000 * NODES_EACH) as sim:
        await create_groups(sim, 1000)
        async with gateway(sim, SETTINGS + 'inventory = "1h"\ntimeout = "2m"') as server:
            await server.call("GET", f"{CLOUD}/instances?limit=1")
            await until_loaded(server, 1000)
            replies = await server.in_turn(["/"] * 200)
    measured = f"median {median_ms(replies):.1f} ms, p99 {p99_ms(replies):.1f} ms"
    return Row(
        "Dashboard overview with 100,000 instances and 1,000 groups", measured, "under 50 ms", p99_ms(replies) < 50
    )


async def run() -> AsyncIterator[Row]:
    owner_ms: dict[int, float] = {}
    for count in (10, 100, 1000):
        async for row in growth(count, owner_ms):
            yield row
    small, large = owner_ms[10], owner_ms[1000]
    measured = f"median {small:.3f} ms at 500 nodes, {large:.3f} ms at 50,000"
    yield Row("Find an instance's group", measured, "the same, within 25%", large <= small * 1.25)
    yield await overview()
