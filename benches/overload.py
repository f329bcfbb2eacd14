"""Ten times the misses that the budget can serve, beside stalled clients, and then a cloud that hangs."""

import asyncio
import time
from collections.abc import AsyncIterator

from client import Connection, Reply
from rig import CLOUD, Row, Server, gateway, p99_ms, simulator

# Each is a listing of its own, which no batch can merge. The default budget serves ten a second.
MISSES_A_SECOND = 100
SECONDS = 15
STALLED = 500


async def stall(server: Server) -> list[Connection]:
    """Half never finish their request, and half never read a large reply."""
    connections = [await Connection.open(server.port) for _ in range(STALLED)]
    for number, connection in enumerate(connections):
        connection.writer.transport.pause_reading()  # type: ignore[attr-defined]
        ending = "\r\n" if number % 2 else ""
        connection.writer.write(f"GET {CLOUD}/instances?limit=10000 HTTP/1.1\r\nHost: 127.0.0.1\r\n{ending}".encode())
    return connections


async def flood(server: Server, name: str, hit: str) -> Row:
    async def miss(number: int) -> Reply:
        await asyncio.sleep(number / MISSES_A_SECOND)
        return await server.request("GET", f"{CLOUD}/instances?filter=tag:flood={len(name)}-{number}")

    misses, hits = asyncio.gather(*map(miss, range(MISSES_A_SECOND * SECONDS))), []
    while not misses.done():
        hits += await server.in_turn([hit] * 5)
        await asyncio.sleep(0.02)
    served = sum(reply.status == 200 for reply in misses.result())
    refused = [reply for reply in misses.result() if b'"overloaded"' in reply.body]
    quick = [reply for reply in refused if reply.seconds < 0.05]
    measured = (
        f"of {MISSES_A_SECOND * SECONDS:,} misses {served} served and {len(refused):,} refused, {len(quick):,} within "
        f"50 ms; hits p99 {p99_ms(hits):.1f} ms; peak memory {server.memory_mib('VmHWM'):.0f} MiB"
    )
    return Row(
        name, measured, "quick refusals, fast hits", len(quick) > MISSES_A_SECOND * SECONDS / 2 and p99_ms(hits) < 50
    )


async def run() -> AsyncIterator[Row]:
    async with simulator(10_000) as sim, gateway(sim, 'cache = { ttl = "10m" }') as server:
        hit = f"{CLOUD}/instances/{(await server.call('GET', f'{CLOUD}/instances?limit=1'))['items'][0]['id']}"
        yield Row("10,000 instances cached, at rest", f"memory {server.memory_mib():.0f} MiB")
        stalled = await stall(server)
        await asyncio.sleep(3)
        yield await flood(server, f"Ten times the sustainable misses, and {STALLED} stalled clients", hit)
        await sim.call("POST", "/_sim/faults", {"action": "*", "fault": "hang"})
        yield await flood(server, "The same, with the cloud hung", hit)
        await sim.call("DELETE", "/_sim/faults")
        started = time.perf_counter()
        await server.call("GET", f"{CLOUD}/instances?filter=tag:team=nobody")
        yield Row(
            "First miss after the cloud is back, with no restart", f"served in {time.perf_counter() - started:.1f} s"
        )
        for connection in stalled:
            connection.close()
