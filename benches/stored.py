"""The stored inventory and its history: what a fleet-wide retag costs other writes, and a restart on PostgreSQL."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path

from client import Connection, Reply
from crawls import crawling, inventory, meanwhile, restart, retag, until_crawling, until_saved
from postgres import postgres
from rig import BINARY, CLOUD, Row, Server, Sim, median_ms, p99_ms, simulator

RETAGGED = 100_000
LARGEST = int(os.environ.get("BENCH_MAX_INSTANCES", 1_000_000))


async def claims(sim: Sim, server: Server, until: Awaitable[object]) -> list[Reply]:
    created = await sim.call("POST", "/_sim/reservations", {"total": 1000, "available": 1000})
    reservation = f"{CLOUD}/reservations/{created['id']}"
    await server.call("GET", reservation)

    async def claim(connection: Connection, _: int) -> Reply:
        reply = await connection.request("POST", f"{reservation}/claims", {"count": 1})
        await connection.request("DELETE", f"{reservation}/claims/{reply.json()['id']}")
        return reply

    return await meanwhile(server, until, claim)


async def until_served(server: Server) -> None:
    while (await inventory(server))["crawl"]:
        await asyncio.sleep(0.05)


async def fleet_wide_retag(engine: str, database: str) -> AsyncIterator[Row]:
    async with simulator(RETAGGED, estate=True) as sim, crawling(sim, 60, database) as server:
        await until_saved(server)
        quiet = await claims(sim, server, asyncio.sleep(5))
        await retag(sim, 1)
        await until_crawling(server)
        await until_served(server)
        saving = asyncio.ensure_future(until_saved(server))
        busy = await claims(sim, server, saving)
        slowest = max(reply.seconds for reply in busy) * 1000
        work = f"{engine}: claims while a retag of {RETAGGED:,} is saved, which takes {saving.result()[1]:.0f} s"
        measured = f"p99 {p99_ms(busy):.0f} ms, against {p99_ms(quiet):.0f} ms before; slowest {slowest:.0f} ms"
        yield Row(work, measured, "p99 under 50 ms", p99_ms(busy) < 50)
        yield Row(f"{engine}: peak memory with that retag", f"{server.memory_mib('VmHWM'):.0f} MiB")

        oldest = (await server.call("GET", f"{CLOUD}/instances?limit=1&filter=instance-state-name=running"))["items"][0]
        for by, query in [
            ("time", "limit=100"),
            ("instance", f"instance={oldest['id']}"),
            ("address", f"address={oldest['private_ip']}"),
        ]:
            replies = await server.in_turn([f"/v1/changes?{query}"] * 20)
            found = len(replies[0].json()["items"])
            yield Row(f"{engine}: {found} of those changes, by {by}", f"median {median_ms(replies):.1f} ms")


async def run() -> AsyncIterator[Row]:
    with tempfile.TemporaryDirectory(dir=Path(BINARY).parent) as folder:
        async for row in fleet_wide_retag("SQLite", f"{folder}/fleetgate.db"):
            yield row
    with postgres(fsync=True) as database:
        async for row in fleet_wide_retag("PostgreSQL", database):
            yield row
    with postgres(fsync=True) as database:
        async with simulator(LARGEST, estate=True) as sim:
            async with crawling(sim, 3600, database) as server:
                await until_saved(server)
            yield await restart(sim, database, f"PostgreSQL: a restart with {LARGEST:,} instances", 15)
