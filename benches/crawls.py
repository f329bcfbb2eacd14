"""A gateway with an inventory of the simulator's estate, and ways to follow its crawls."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from client import Connection, Reply
from profiles import top_costs
from rig import CLOUD, Row, Server, Sim, gateway

CALLERS = 8
PAUSE_SECONDS = 0.01


@asynccontextmanager
async def crawling(sim: Sim, interval: int, database: str = "", more: str = "") -> AsyncIterator[Server]:
    """A crawl gets half of the budget, which here is all that the simulated cloud allows."""
    settings = f'inventory = "{interval}s"\ncache.max_instances = 2000000\nbudget = {{ rate = 40, burst = 40 }}\n{more}'
    async with gateway(sim, settings, database) as server:
        yield server


async def inventory(server: Server) -> Any:
    return (await server.call("GET", "/v1/stats"))["clouds"][0]["inventory"]


async def until_crawling(server: Server) -> None:
    async with asyncio.timeout(600):
        while not (await inventory(server))["crawl"]:
            await asyncio.sleep(0.1)


async def until_saved(server: Server) -> tuple[float, float]:
    """Returns the seconds until the running crawl was served, and until it was saved."""
    started, served = time.perf_counter(), 0.0
    async with asyncio.timeout(600):
        while (now := await inventory(server))["crawl"] or not now["saved"]:
            if served and now["crawl"]:
                raise RuntimeError("the next crawl began before this one was saved; lengthen the interval")
            served = served or (0.0 if now["crawl"] else time.perf_counter() - started)
            await asyncio.sleep(0.1)
    return served or time.perf_counter() - started, time.perf_counter() - started


async def retag(sim: Sim, every: int) -> None:
    await sim.call("POST", "/_sim/instances/retag", {"tags": {"changed": str(time.time_ns())}, "every": every})


async def meanwhile(
    server: Server, until: Awaitable[object], send: Callable[[Connection, int], Awaitable[Reply]]
) -> list[Reply]:
    """A few callers each send their numbered requests, with a short pause after each. All must succeed."""
    done = asyncio.ensure_future(until)

    async def caller() -> list[Reply]:
        connection, replies = await Connection.open(server.port), list[Reply]()
        while not done.done():
            replies.append(await send(connection, len(replies)))
            await asyncio.sleep(PAUSE_SECONDS)
        connection.close()
        return replies

    replies = [reply for some in await asyncio.gather(*(caller() for _ in range(CALLERS))) for reply in some]
    await done
    if failed := [reply for reply in replies if reply.status >= 300]:
        raise RuntimeError(f"{len(failed)} requests failed: {failed[0]}")
    return replies


async def restart(sim: Sim, database: str, work: str, most_seconds: float | None) -> Row:
    """From the start of the process until its first listing, which must come from the database."""
    await sim.reset_calls()
    started = time.perf_counter()
    async with crawling(sim, 3600, database, 'timeout = "2m"') as server:
        await server.call("GET", f"{CLOUD}/instances?limit=1")
        seconds, calls = time.perf_counter() - started, await sim.calls()
        measured = f"{seconds:.1f} s, {calls} calls, peak {server.memory_mib('VmHWM'):.0f} MiB"
    if most_seconds is None:
        return Row(work, measured, "no call", calls == 0)
    return Row(work, measured, f"within {most_seconds:g} s, no call", seconds <= most_seconds and calls == 0)


async def profile_of_restart(sim: Sim, database: str) -> Row:
    async with crawling(sim, 3600, database, 'timeout = "2m"') as server:
        return await top_costs("a restart", server, server.call("GET", f"{CLOUD}/instances?limit=1"))
