"""Replicas on PostgreSQL: how long a takeover takes, what a standby adds, and the ledger's rate."""

import asyncio
import os
import signal
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from client import Connection
from ledger import write_rate
from postgres import postgres
from rig import CLOUD, Row, Server, Sim, gateway, median_ms, p99_ms, simulator

TAKEOVERS = 5
READS = 5000


async def is_active(replica: Server) -> bool:
    return b"\nfleetgate_replica_active 1" in (await replica.request("GET", "/metrics")).body


async def longest_wait(standby: Server, path: str, active: Server, stop: signal.Signals) -> tuple[float, int]:
    """Of one client that reads in a loop while `active` is stopped. Also counts its requests that fail."""
    connection = await Connection.open(standby.port)
    asyncio.get_running_loop().call_later(0.2, os.kill, active.pid, stop)
    replies = []
    started = time.perf_counter()
    async with asyncio.timeout(60):
        while time.perf_counter() - started < 0.3 or not await is_active(standby):
            replies.append(await connection.request("GET", path))
    connection.close()
    return max(reply.seconds for reply in replies), sum(reply.status != 200 for reply in replies)


async def takeovers(sim: Sim, database: str, stop: signal.Signals) -> tuple[list[float], int]:
    waits, failed = [], 0
    async with AsyncExitStack() as replicas:
        active = await replicas.enter_async_context(gateway(sim, database=database))
        for _ in range(TAKEOVERS):
            standby = await replicas.enter_async_context(gateway(sim, database=database))
            seconds, failures = await longest_wait(standby, "/v1/freezes", active, stop)
            waits.append(seconds)
            failed += failures
            active = standby
    return waits, failed


async def run() -> AsyncIterator[Row]:
    async with simulator(100) as sim:
        for stop, target in ((signal.SIGTERM, ""), (signal.SIGKILL, "within 15 s")):
            with postgres(fsync=True) as database:
                waits, failed = await takeovers(sim, database, stop)
            measured = f"median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s, {failed} requests failed"
            met = failed == 0 and max(waits) <= 15
            yield Row(f"{TAKEOVERS} takeovers after {stop.name}", measured, target or "no request fails", met)

        with postgres(fsync=True) as database:
            async with gateway(sim, database=database) as active, gateway(sim, database=database) as standby:
                paths = [f"{CLOUD}/instances/{(await sim.instance_ids())[0]}"] * READS
                await standby.in_turn(paths[:100])
                direct, passed = await active.in_turn(paths), await standby.in_turn(paths)
                added = median_ms(passed) - median_ms(direct)
                measured = (
                    f"median {median_ms(passed):.2f} ms against {median_ms(direct):.2f} ms on the active one;"
                    f" p99 {p99_ms(passed):.2f} ms against {p99_ms(direct):.2f} ms"
                )
                yield Row("A cached read through a standby", measured, "adds under 1 ms", added < 1)
                yield await write_rate(sim, active, "Ledger writes on the active one")
                yield await write_rate(sim, active, "The same with idempotency keys", keyed=True)
                yield await write_rate(sim, standby, "The same through a standby", keyed=True)
