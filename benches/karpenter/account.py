"""The simulated account, and a gateway with one client for each cluster."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from rig import TOKEN, Sim, gateway

from .ec2 import HOST, KEY, SECRET, Ec2

LAG_SECONDS = 2
SETTINGS = {"default settings": "", "a 30 s inventory": 'inventory = "30s"'}


async def add_key(sim: Sim) -> Ec2:
    """Returns a client that calls the simulator directly."""
    await sim.call("POST", "/_sim/aws-keys", {"key_id": KEY, "secret": SECRET})
    return Ec2(sim.port)


async def slow_down(sim: Sim, boot_seconds: float, stop_seconds: float) -> None:
    switches = {"read_lag_seconds": LAG_SECONDS, "boot_seconds": boot_seconds, "stop_seconds": stop_seconds}
    await sim.call("PATCH", "/_sim/switches/ec2", switches)


@asynccontextmanager
async def proxied(sim: Sim, settings: str, clusters: list[str]) -> AsyncIterator[list[Ec2]]:
    settings += f'\nallow_writes = true\nproxy = {{ hosts = ["{HOST}"] }}\n'
    with tempfile.TemporaryDirectory() as folder:
        for name in clusters:
            Path(folder, name).write_text(f"{TOKEN}-{name}")
            settings += f'[clients.{name}]\nrole = "write"\ntoken_file = "{folder}/{name}"\n'
        async with gateway(sim, settings) as server:
            yield [Ec2(server.port, f"{name}:{TOKEN}-{name}") for name in clusters]
