"""Cached reads, beside nginx's proxy_cache and Varnish serving the same bytes.

All get the same request, with its token or signature; only fleetgate checks it.
"""

import asyncio
from collections.abc import AsyncIterator

from client import Connection
from crawls import crawling
from peers import Request, Run, load, peers
from profiles import top_costs
from rig import CLOUD, TOKEN, Row, at_most, gateway, simulator
from signing import signed_headers

CLIENT = '[clients.bench]\ntoken_env = "BENCH_TOKEN"'
LONG_LIVED = f'cache = {{ ttl = "1h" }}\n{CLIENT}'
LISTED = 100_000


def signed(parameters: str) -> Request:
    form = f"Action=DescribeInstances&Version=2016-11-15{parameters}"
    headers = signed_headers("bench", "/ec2/aws", form.encode(), "bench", TOKEN)
    # The reply holds its id.
    return Request("POST", "/ec2/aws", {**headers, "x-request-id": "the-same-in-every-reply"}, form)


def rates(work: str, runs: dict[str, Run]) -> list[Row]:
    return [
        Row(
            f"{work}: {name}", f"{run.rate:,.0f} a second, p99 {run.p99_ms:.2f} ms, {run.cpu_micros:.1f} µs of CPU each"
        )
        for name, run in runs.items()
    ]


def at_least(work: str, ratio: float, least: float) -> Row:
    return Row(work, f"{ratio:.2f} times", f"at least {least:g}", ratio >= least)


async def lookups() -> AsyncIterator[Row]:
    async with simulator(100) as sim, gateway(sim, LONG_LIVED) as ours, peers() as others:
        instance = (await sim.instance_ids())[0]
        request = Request("GET", f"{CLOUD}/instances/{instance}", {"host": "bench", "authorization": f"Bearer {TOKEN}"})
        body = await request.reply_of(ours)
        pair = {"fleetgate": ours, "nginx": await others.nginx_cache(ours)}
        # No cache and no lookup: about the most that any server can do beside wrk on this hardware.
        ceiling = await others.nginx(f"return 200 '{body.decode()}';")
        servers = {**pair, "Varnish": await others.varnish(ours), "nginx returning a constant": ceiling}
        runs = await others.compare(servers, request, 64)
        for row in rates(f"REST, {len(body):,} bytes", runs):
            yield row
        yield at_least("REST: rate against nginx", runs["fleetgate"].rate / runs["nginx"].rate, 0.9)
        ratio = runs["nginx"].cpu_micros / runs["fleetgate"].cpu_micros
        yield at_least("REST: requests for each second of CPU, against nginx", ratio, 1.2)
        yield await top_costs("a REST read", ours, asyncio.to_thread(load, ours, request, 64))

        request = signed(f"&InstanceId.1={instance}")
        runs = await others.compare(pair, request, 64)
        for row in rates(f"Signed `/ec2`, {len(await request.reply_of(ours)):,} bytes", runs):
            yield row
        yield at_least("Signed `/ec2`: rate against nginx", runs["fleetgate"].rate / runs["nginx"].rate, 0.85)
        yield await top_costs("a signed lookup", ours, asyncio.to_thread(load, ours, request, 64))


async def page_faults() -> AsyncIterator[Row]:
    """Open connections fill the allocator's pages, so their number decides whether a request needs a new one."""
    async with simulator(100) as sim, gateway(sim, LONG_LIVED) as ours:
        lookup = signed(f"&InstanceId.1={(await sim.instance_ids())[0]}")
        await lookup.reply_of(ours)
        request, connections, worst = lookup.encode(), [], 0.0
        for _ in range(128):
            connections.append(await Connection.open(ours.port))
            before = ours.page_faults()
            for _ in range(200):
                await connections[-1].send(request)
            worst = max(worst, (ours.page_faults() - before) / 200)
        for connection in connections:
            connection.close()
    yield at_most("Signed `/ec2`, with the worst of 1 to 128 connections open", worst, "page faults each", 0.5)


async def full_listing() -> AsyncIterator[Row]:
    settings = f'timeout = "2m"\ninventory_in_memory = true\n{CLIENT}'
    async with simulator(LISTED, estate=True) as sim, crawling(sim, 3600, more=settings) as ours, peers() as others:
        servers = {
            "fleetgate": ours,
            "nginx": await others.nginx_cache(ours),
            "nginx with `sendfile`": await others.nginx_cache(ours, "sendfile on;"),
        }
        runs = await others.compare(servers, signed(""), 2)
    work = f"A full `/ec2` listing of {LISTED:,}"
    for name, run in runs.items():
        yield Row(f"{work}: {name}", f"{run.bytes_a_second / 2**20:,.0f} MiB a second")
    yield at_least(f"{work} against nginx", runs["fleetgate"].bytes_a_second / runs["nginx"].bytes_a_second, 0.5)


async def run() -> AsyncIterator[Row]:
    for benchmark in (lookups, page_faults, full_listing):
        async for row in benchmark():
            yield row
