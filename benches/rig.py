"""Starts the simulator, the gateway and its peers on loopback, and reads their memory and CPU."""

import asyncio
import os
import socket
import statistics
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from client import Connection, Reply

BINARY = os.environ.get("FLEETGATE_BIN", "target/release/fleetgate")
TOKEN = "fake-token-for-benchmarks"
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "AWS_ACCESS_KEY_ID": "FAKE-ACCESS-KEY",
    "AWS_SECRET_ACCESS_KEY": "fake-secret-key",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "BENCH_TOKEN": TOKEN,
}
CLOUD = "/v1/clouds/aws"


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str = ""
    met: bool | None = None


def at_most(work: str, figure: float, unit: str, most: float | None) -> Row:
    measured = f"{figure:,.{0 if figure >= 100 else 1}f} {unit}"
    return Row(work, measured) if most is None else Row(work, measured, f"at most {most:,g} {unit}", figure <= most)


def stat_of(pid: int) -> list[str]:
    """The fields after the process's name, which may hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    async def request(self, method: str, path: str, body: Any = None, headers: str = "", keep: bool = True) -> Reply:
        connection = await Connection.open(self.port)
        try:
            return await connection.request(method, path, body, headers, keep)
        finally:
            connection.close()

    async def call(self, method: str, path: str, body: Any = None) -> Any:
        return (await self.request(method, path, body)).json()

    async def in_turn(self, paths: Iterable[str]) -> list[Reply]:
        """GETs one after another, on one connection. Each must succeed."""
        connection = await Connection.open(self.port)
        replies = [await connection.request("GET", path) for path in paths]
        connection.close()
        if failed := [reply for reply in replies if reply.status != 200]:
            raise RuntimeError(f"{len(failed)} requests failed: {failed[0]}")
        return replies

    def memory_mib(self, field: str = "VmRSS") -> float:
        """`VmHWM` is the peak since the start."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def page_faults(self) -> int:
        """The minor ones, which give it memory."""
        return int(stat_of(self.pid)[7])

    def cpu_seconds(self) -> float:
        """User and system time of the process and its children."""
        ticks = 0
        children = (path.read_text().split() for path in Path(f"/proc/{self.pid}/task").glob("*/children"))
        for pid in [str(self.pid), *(child for some in children for child in some)]:
            fields = stat_of(int(pid))
            ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")


class Sim(Server):
    async def calls(self, action: str = "DescribeInstances") -> int:
        return int((await self.call("GET", "/_sim/calls"))["actions"].get(action, 0))

    async def reset_calls(self) -> None:
        await self.call("DELETE", "/_sim/calls")

    async def instance_ids(self) -> list[str]:
        return list((await self.call("GET", "/_sim/instances"))["ids"])


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@asynccontextmanager
async def running(port: int, *command: str) -> AsyncIterator[Server]:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=ENVIRONMENT, stdout=log, stderr=log)
        try:
            for _ in range(3000):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start: {log.read().decode()}")
                await asyncio.sleep(0.02)
            yield Server(port, process.pid)
        finally:
            process.terminate()
            process.wait(60)


@asynccontextmanager
async def simulator(instances: int, estate: bool = False) -> AsyncIterator[Sim]:
    """A cloud that answers in 50 ms, and allows a burst of 100 calls and 20 a second.

    An estate's records are as large and as varied as a real fleet's.
    """
    port = free_port()
    async with running(port, BINARY, "sim", "--listen", f"127.0.0.1:{port}", "--instances", "1") as server:
        sim = Sim(server.port, server.pid)
        while not (await sim.call("GET", "/_sim/reservations"))["items"]:
            await asyncio.sleep(0.02)
        count = max(0, instances - len(await sim.instance_ids()))
        await sim.call("POST", "/_sim/instances/seed", {"count": count, "estate": estate})
        await sim.call("PUT", "/_sim/latency", {"seconds": 0.05})
        await sim.call("PUT", "/_sim/throttle", {"burst": 100, "rate": 20})
        yield sim


@asynccontextmanager
async def gateway(sim: Sim, settings: str = "", database: str = "") -> AsyncIterator[Server]:
    """A new gateway with default settings, but for `settings`, which continues its one cloud's table."""
    port = free_port()
    with tempfile.TemporaryDirectory(dir=Path(BINARY).parent) as folder:
        file = Path(folder, "fleetgate.toml")
        database = database or f"{folder}/fleetgate.db"
        top = f'listen = "127.0.0.1:{port}"\ndatabase = "{database}"\n'
        file.write_text(f'{top}[clouds.aws]\nprovider = "aws"\nendpoint = "http://127.0.0.1:{sim.port}"\n{settings}\n')
        async with running(port, BINARY, "serve", "--config", str(file)) as server:
            async with asyncio.timeout(60):
                while (await server.request("GET", "/readyz")).status != 200:
                    await asyncio.sleep(0.02)
            yield server


def median_ms(replies: Iterable[Reply]) -> float:
    return statistics.median(reply.seconds for reply in replies) * 1000


def p99_ms(replies: Iterable[Reply]) -> float:
    times = sorted(reply.seconds for reply in replies)
    return times[len(times) * 99 // 100] * 1000
