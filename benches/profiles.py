"""Says where a server's CPU time goes, by `perf`. It slows the server, so it never runs beside a measurement."""

import asyncio
import re
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Awaitable

from rig import Row, Server

# A sample counts for the first part whose pattern is in its function's name.
PARTS = {
    "the kernel": r"^\[k\]",
    "zstd": r"ZSTD|ZDICT|HUF_|FSE_|HIST_|COVER_",
    "SQLite and sqlx": r"sqlite|sqlx|\] (wal|pcache|btree|balance|pager)",
    "SHA-256 and the signature": r"aws_lc|::signature::",
    "allocating": r"\] _?mi_|malloc|\] free|raw_vec|__rust_\w*alloc|operator (new|delete)",
    "copying and comparing bytes": r"__mem",
    "scanning XML": r"::xml::|memchr|instance_page",
    "filter values and the index": r"::(attributes|(carried_)?index|inventory|positions|filter|pattern)::|foldhash",
    "hyper, axum, tower and tokio": r"hyper|http|axum|tower|tokio|mio::|bytes::",
    "the gateway's other code": r"fleetgate",
}
SHOWN = 6


async def top_costs(name: str, server: Server, work: Awaitable[object]) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        record = ["perf", "record", "-e", "cpu-clock", "-F", "2000", "-o", f"{folder}/data", "-p", str(server.pid)]
        perf = subprocess.Popen(record, stderr=subprocess.PIPE, text=True)
        try:
            await work
            # It loses its samples if it is stopped while it starts.
            await asyncio.sleep(1)
        finally:
            perf.send_signal(signal.SIGINT)
            complaint = " ".join(perf.communicate()[1].split())
        report = ["perf", "report", "--stdio", "--sort", "sym", "-n", "-i", f"{folder}/data"]
        lines = subprocess.run(report, capture_output=True, text=True, check=False).stdout
    samples = Counter[str]()
    for count, function in re.findall(r"^ +[\d.]+% +(\d+) +(.*)", lines, re.MULTILINE):
        samples[next((part for part in PARTS if re.search(PARTS[part], function)), "others")] += int(count)
    shares = (f"{part} {count / samples.total():.0%}" for part, count in samples.most_common(SHOWN))
    return Row(f"Top costs of {name}", "; ".join(shares) or f"no profile: {complaint[:200]}")
