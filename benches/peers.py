"""nginx and Varnish as caches in front of the gateway, and wrk to load any of them."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from client import Connection
from rig import Server, free_port, running
from signing import as_lines

ROUNDS = 7

NGINX = """
daemon off; worker_processes auto; pid {folder}/nginx.pid;
events {{ worker_connections 1024; }}
http {{
  access_log off; keepalive_requests 100000000; open_file_cache max=16;
  client_body_temp_path {folder}/a; proxy_temp_path {folder}/b; fastcgi_temp_path {folder}/c;
  uwsgi_temp_path {folder}/d; scgi_temp_path {folder}/e;
  proxy_cache_path {folder}/cache keys_zone=hits:1m;
  proxy_http_version 1.1; proxy_set_header Host $http_host; proxy_cache_methods GET POST; proxy_cache_valid 200 1h;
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

SCRIPT = """
wrk.method = "{method}"
if "{body}" ~= "" then wrk.body = "{body}" end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{{"requests": %d, "bytes": %d, "micros": %d, "p99": %d, "errors": %d}}', summary.requests,
    summary.bytes, summary.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: str = ""

    def encode(self) -> bytes:
        head = f"{self.method} {self.path} HTTP/1.1\r\n{as_lines(self.headers)}content-length: {len(self.body)}\r\n"
        return f"{head}\r\n{self.body}".encode()

    async def reply_of(self, server: Server) -> bytes:
        connection = await Connection.open(server.port)
        reply = await connection.send(self.encode())
        connection.close()
        if reply.status != 200:
            raise RuntimeError(f"status {reply.status}: {reply.body[:500]!r}")
        return reply.body


@dataclass(frozen=True)
class Run:
    rate: float
    bytes_a_second: float
    p99_ms: float
    cpu_micros: float


class Peers:
    def __init__(self, stack: AsyncExitStack, folder: str) -> None:
        self.stack, self.folder = stack, folder

    async def nginx(self, location: str) -> Server:
        port = free_port()
        own = Path(self.folder, str(port))
        own.mkdir()
        config = own / "nginx.conf"
        config.write_text(NGINX.format(folder=own, port=port, location=location))
        return await self.stack.enter_async_context(running(port, "nginx", "-e", "stderr", "-c", str(config)))

    async def nginx_cache(self, origin: Server, more: str = "") -> Server:
        return await self.nginx(f"proxy_pass http://127.0.0.1:{origin.port}; proxy_cache hits; {more}")

    async def varnish(self, origin: Server) -> Server:
        port, config = free_port(), Path(self.folder, "default.vcl")
        config.write_text(VARNISH.format(origin=origin.port))
        options = ["-F", "-T", "none", "-n", f"{self.folder}/varnish", "-s", "malloc,64m", "-f", str(config)]
        return await self.stack.enter_async_context(running(port, "varnishd", "-a", f"127.0.0.1:{port}", *options))

    async def compare(self, servers: dict[str, Server], request: Request, connections: int) -> dict[str, Run]:
        """The medians of alternating rounds. Every server must give the same bytes."""
        if len({hash(await request.reply_of(server)) for server in servers.values()}) != 1:
            raise RuntimeError("the servers do not serve the same bytes")
        rounds = [[load(server, request, connections) for server in servers.values()] for _ in range(ROUNDS)]
        medians = (
            Run(*map(statistics.median, zip(*map(astuple, runs), strict=True))) for runs in zip(*rounds, strict=True)
        )
        return dict(zip(servers, medians, strict=True))


@asynccontextmanager
async def peers() -> AsyncIterator[Peers]:
    """Their files are in memory, so that no disk holds them back."""
    # Varnish runs its compiled configuration from the folder, which some systems forbid in shared memory.
    parent = None if os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC else "/dev/shm"
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        # Both drop their privileges, and must still reach this folder.
        os.chmod(folder, 0o755)
        async with AsyncExitStack() as stack:
            yield Peers(stack, folder)


def load(server: Server, request: Request, connections: int) -> Run:
    url, before = f"http://127.0.0.1:{server.port}{request.path}", server.cpu_seconds()
    headers = [f"-H{name.title()}: {value}" for name, value in request.headers.items()]
    with tempfile.NamedTemporaryFile("w", buffering=1) as script:
        script.write(SCRIPT.format(method=request.method, body=request.body))
        command = ["wrk", "-t2", f"-c{connections}", "-d5s", "--timeout=5s", "-s", script.name, *headers, url]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    if report["errors"]:
        raise RuntimeError(f"{report['errors']} requests to {url} failed")
    seconds, cpu_micros = report["micros"] / 1e6, (server.cpu_seconds() - before) * 1e6 / report["requests"]
    return Run(report["requests"] / seconds, report["bytes"] / seconds, report["p99"] / 1000, cpu_micros)
