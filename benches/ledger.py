"""Durable writes to the reservation ledger, and node classes that share their calls."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator

from client import Connection, Reply
from rig import CLOUD, Row, Server, Sim, gateway, p99_ms, simulator

CALLERS = 64
SECONDS = 10
CLASSES = 1000
SELECTORS = 10


async def write_rate(sim: Sim, server: Server, work: str, keyed: bool = False) -> Row:
    created = await sim.call("POST", "/_sim/reservations", {"total": 1000, "available": 1000})
    reservation = f"{CLOUD}/reservations/{created['id']}"
    await server.call("GET", reservation)
    started = time.perf_counter()

    async def launcher(caller: int) -> list[Reply]:
        connection, replies = await Connection.open(server.port), list[Reply]()

        async def send(method: str, path: str, body: object = None) -> Reply:
            key = f"Idempotency-Key: {uuid.uuid4()}\r\n" if keyed else ""
            replies.append(await connection.request(method, f"{reservation}/{path}", body, key))
            return replies[-1]

        while time.perf_counter() - started < SECONDS:
            instance = {"instance_id": f"i-{caller:04x}{len(replies):013x}"}
            claim = await send("POST", "claims", {"count": 1})
            if claim.status == 201:
                await send("DELETE", f"claims/{claim.json()['id']}")
            await send("POST", "launches", instance)
            await send("POST", "terminations", instance)
        connection.close()
        return replies

    replies = [reply for some in await asyncio.gather(*map(launcher, range(CALLERS))) for reply in some]
    done = sum(reply.status < 300 for reply in replies)
    rate = done / (time.perf_counter() - started)
    measured = f"{rate:,.0f} a second, p99 {p99_ms(replies):.0f} ms, {len(replies) - done} refused"
    return Row(work, measured, "at least 2,000 a second", rate >= 2000)


async def calls_for(classes: int) -> int:
    async with simulator(1) as sim, gateway(sim) as server:
        for number in range(SELECTORS):
            await sim.call("POST", "/_sim/images", {"name": f"bench-{number}"})
        for number in range(classes):
            spec = {"ami_selector_terms": [{"name": f"bench-{number % SELECTORS}"}]}
            await server.call("PUT", f"{CLOUD}/node-classes/c{number}", spec)
        async with asyncio.timeout(120):
            while not all(
                item["status"]["amis"] for item in (await server.call("GET", f"{CLOUD}/node-classes"))["items"]
            ):
                await asyncio.sleep(0.2)
        return await sim.calls("DescribeImages")


async def run() -> AsyncIterator[Row]:
    async with simulator(1) as sim, gateway(sim) as server:
        yield await write_rate(sim, server, f"Claims, releases, launches and terminations from {CALLERS} callers")
    few, many = await calls_for(SELECTORS), await calls_for(CLASSES)
    work = f"{CLASSES:,} node classes over {SELECTORS} selectors"
    yield Row(work, f"{many} calls", f"the {few} calls of {SELECTORS} classes", many <= few)
