"""Cached reads of one instance, beside nginx's proxy_cache and Varnish serving the same bytes.

All three get the same request, token included; only fleetgate checks the token.
"""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from rig import CLOUD, TOKEN, Row, Server, free_port, gateway, running, simulator

ROUNDS = 7
SECONDS = 5
AUTHORIZATION = f"Authorization: Bearer {TOKEN}"

# No cache and no lookup: about the most that any server can do beside wrk on this hardware.
CEILING = "nginx returning a constant"

NGINX = """
daemon off; worker_processes auto; pid {folder}/nginx.pid;
events {{ worker_connections 1024; }}
http {{
  access_log off; keepalive_requests 100000000; open_file_cache max=16;
  client_body_temp_path {folder}/a; proxy_temp_path {folder}/b; fastcgi_temp_path {folder}/c;
  uwsgi_temp_path {folder}/d; scgi_temp_path {folder}/e;
  proxy_cache_path {folder}/cache keys_zone=hits:1m;
  server {{
    listen 127.0.0.1:{port} reuseport;
    location / {{ {location} }}
  }}
}}
"""

VARNISH = """
vcl 4.1;
backend origin {{ .host = "127.0.0.1"; .port = "{origin}"; }}
sub vcl_recv {{ return (hash); }}
sub vcl_backend_response {{ set beresp.ttl = 1h; }}
"""

REPORT = """
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "micros": %d, "p99": %d, "errors": %d}', summary.requests, summary.duration,
    latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Run:
    rate: float
    p99_ms: float
    cpu_micros: float


def load(server: Server, path: str, script: Path) -> Run:
    url, before = f"http://127.0.0.1:{server.port}{path}", server.cpu_seconds()
    command = ["wrk", "-t2", "-c64", f"-d{SECONDS}s", "-s", str(script), "-H", AUTHORIZATION, url]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    if report["errors"]:
        raise RuntimeError(f"{report['errors']} requests to {url} failed")
    cpu_micros = (server.cpu_seconds() - before) * 1e6 / report["requests"]
    return Run(report["requests"] * 1e6 / report["micros"], report["p99"] / 1000, cpu_micros)


async def start_peers(stack: AsyncExitStack, folder: str, origin: Server, body: bytes) -> dict[str, Server]:
    # Both drop their privileges, and must still reach this folder.
    os.chmod(folder, 0o755)
    peers: dict[str, Server] = {}
    for name, location in [
        ("nginx", f"proxy_pass http://127.0.0.1:{origin.port}; proxy_cache hits; proxy_cache_valid 200 1h;"),
        (CEILING, f"return 200 '{body.decode()}';"),
    ]:
        port, own = free_port(), Path(folder, str(len(peers)))
        own.mkdir()
        config = own / "nginx.conf"
        config.write_text(NGINX.format(folder=own, port=port, location=location))
        peers[name] = await stack.enter_async_context(running(port, "nginx", "-e", "stderr", "-c", str(config)))
    port, config = free_port(), Path(folder, "default.vcl")
    config.write_text(VARNISH.format(origin=origin.port))
    options = ["-F", "-T", "none", "-n", f"{folder}/varnish", "-s", "malloc,64m", "-f", str(config)]
    varnish = await stack.enter_async_context(running(port, "varnishd", "-a", f"127.0.0.1:{port}", *options))
    return {**peers, "Varnish": varnish}


async def run() -> AsyncIterator[Row]:
    async with AsyncExitStack() as stack:
        # In memory, so that neither peer is held back by a disk.
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=in_memory_folder()))
        sim = await stack.enter_async_context(simulator(100))
        settings = 'cache = { ttl = "1h" }\n[clients.bench]\ntoken_env = "BENCH_TOKEN"'
        ours = await stack.enter_async_context(gateway(sim, settings))
        path = f"{CLOUD}/instances/{(await sim.instance_ids())[0]}"
        body = (await ours.request("GET", path, headers=f"{AUTHORIZATION}\r\n")).body
        servers = {"fleetgate": ours, **await start_peers(stack, folder, ours, body)}

        replies = [await server.request("GET", path, headers=f"{AUTHORIZATION}\r\n") for server in servers.values()]
        if len({(reply.status, reply.body) for reply in replies}) != 1:
            raise RuntimeError(f"the servers do not serve the same bytes: {replies}")
        script = Path(folder, "report.lua")
        script.write_text(REPORT)
        rounds = [{name: load(server, path, script) for name, server in servers.items()} for _ in range(ROUNDS)]

    medians = {}
    for name in servers:
        runs = [(runs[name].rate, runs[name].p99_ms, runs[name].cpu_micros) for runs in rounds]
        median = medians[name] = Run(*map(statistics.median, zip(*runs, strict=True)))
        measured = f"{median.rate:,.0f} a second, p99 {median.p99_ms:.2f} ms, {median.cpu_micros:.1f} µs of CPU each"
        yield Row(f"{name}, {replies[0].size:,} bytes", measured)
    for peer, least in [("nginx", 0.9), ("Varnish", 2.0)]:
        ratio = medians["fleetgate"].rate / medians[peer].rate
        yield Row(f"Rate against {peer}", f"{ratio:.2f} times", f"at least {least:g}", ratio >= least)
    ratio = medians["fleetgate"].cpu_micros / medians["nginx"].cpu_micros
    yield Row("CPU per request against nginx", f"{ratio:.2f} times", "below 1", ratio < 1)


def in_memory_folder() -> str | None:
    """Varnish runs its compiled configuration from the folder, which some systems forbid in shared memory."""
    return None if os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC else "/dev/shm"
