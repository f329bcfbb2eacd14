"""Many Cluster Autoscalers on one gateway: the calls that reach the cloud, and the time of an RPC."""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor

from autoscaler_loop import LOOP_SECONDS, Group, play, until_offered
from rig import CLOUD, Row, Sim, free_port, gateway, simulator

AUTOSCALERS = 20
GROUP_SIZES = [25] * 40 + [0] * 10
LOOPS = 13
WARM_UP_SECONDS = 3
# The default of 60 s, less the most jitter.
SHORTEST_REFRESH_SECONDS = 54
OPTION = {"k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime": "20m"}


async def create_groups(sim: Sim, cluster: int) -> list[Group]:
    groups = []
    for number, size in enumerate(GROUP_SIZES):
        name, has_options = f"c{cluster}-g{number}", number % 5 == 0
        tags = {"cluster": f"c{cluster}", **(OPTION if has_options else {})}
        spec = {"provider": "aws", "name": name, "desired": size, "tags": tags, "launch_name": f"t{number % 10}"}
        nodes = (await sim.call("POST", "/_sim/groups", spec))["nodes"]
        groups.append(Group(name, [f"aws:///{node['zone']}/{node['id']}" for node in nodes], has_options))
    return groups


def settings(ports: list[int]) -> str:
    table = '[autoscalers.c{0}]\ncloud = "aws"\nlisten = "127.0.0.1:{1}"\ntags = {{ cluster = "c{0}" }}\n'
    return 'discover_tags = { cluster = "*" }\n' + "".join(table.format(*each) for each in enumerate(ports))


async def play_all(clusters: dict[int, list[Group]]) -> tuple[dict[str, list[float]], float]:
    """Each has its own process. They do not take turns, so some of their loops overlap."""
    chance, start = random.Random(0), time.monotonic() + WARM_UP_SECONDS
    with ProcessPoolExecutor(len(clusters)) as pool:
        futures = [
            pool.submit(play, port, groups, start + chance.uniform(0, LOOP_SECONDS), range(number, number + LOOPS))
            for number, (port, groups) in enumerate(clusters.items())
        ]
        results = await asyncio.gather(*map(asyncio.wrap_future, futures))
    merged = defaultdict[str, list[float]](list)
    for times, _ in results:
        for rpc, some in times.items():
            merged[rpc] += some
    return merged, max(longest for _, longest in results)


def latency(work: str, times_ms: list[float], has_target: bool) -> Row:
    times = sorted(times_ms)
    p99 = times[len(times) * 99 // 100]
    measured = f"median {times[len(times) // 2]:.2f} ms, p99 {p99:.2f} ms, slowest {times[-1]:.1f} ms of {len(times):,}"
    return Row(work, measured, "p99 under 2 ms", p99 < 2) if has_target else Row(work, measured)


async def cloud_calls(sim: Sim) -> int:
    return int((await sim.call("GET", "/_sim/calls"))["total"])


async def run() -> AsyncIterator[Row]:
    ports: list[int] = []
    while len(ports) < AUTOSCALERS:
        ports = list({*ports, free_port()})
    async with simulator(1) as sim:
        clusters = {port: await create_groups(sim, number) for number, port in enumerate(ports)}
        async with gateway(sim, settings(ports)) as server:
            for port, groups in clusters.items():
                until_offered(port, groups)
            await sim.reset_calls()
            await server.call("POST", f"{CLOUD}/refresh")
            one_refresh = await cloud_calls(sim)

            await sim.reset_calls()
            start, cpu_before = time.perf_counter(), server.cpu_seconds()
            times, longest = await play_all(clusters)
            seconds, calls = time.perf_counter() - start, await cloud_calls(sim)
            cpu, memory = server.cpu_seconds() - cpu_before, server.memory_mib("VmHWM")

    everything = [each for some in times.values() for each in some]
    group_count, nodes = AUTOSCALERS * len(GROUP_SIZES), AUTOSCALERS * sum(GROUP_SIZES)
    rate, cpu_micros = len(everything) / LOOPS / LOOP_SECONDS, cpu * 1e6 / len(everything)
    yield Row(
        f"{AUTOSCALERS} autoscalers over {group_count:,} groups and {nodes:,} nodes",
        f"{rate:,.0f} RPCs a second, {cpu_micros:.0f} µs of CPU each, peak memory {memory:.0f} MiB",
    )
    yield Row("The longest loop", f"{longest:.1f} s", f"under {LOOP_SECONDS} s", longest < LOOP_SECONDS)
    refreshes = math.ceil(seconds / SHORTEST_REFRESH_SECONDS)
    target = f"at most {refreshes} refreshes of {one_refresh}"
    yield Row(f"Calls to the cloud in {seconds:.0f} s", f"{calls} calls", target, calls <= refreshes * one_refresh)
    yield latency("All RPCs", everything, has_target=True)
    for rpc, some in times.items():
        yield latency(rpc, some, has_target=False)
