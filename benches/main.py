"""Runs the benchmarks and prints one Markdown table. The exit status is 1 if a target is missed."""

import asyncio
import os
import platform
import sys
from pathlib import Path

import autoscalers
import events
import fleet
import groups
import hits
import karpenter
import ledger
import lookups
import overload
import replicas
import stored

MODULES = (lookups, fleet, stored, events, groups, autoscalers, karpenter, ledger, replicas, overload, hits)
BENCHMARKS = {module.__name__: module.run for module in MODULES}


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores ({model}), {memory:.0f} GiB"


async def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark is called {', '.join(sorted(unknown))}; there are: {', '.join(BENCHMARKS)}")
    print(f"{hardware()}\n\n| Benchmark | Work | Measured | Target | Met |\n|---|---|---|---|---|", flush=True)
    missed = False
    for name in names or BENCHMARKS:
        async for row in BENCHMARKS[name]():
            verdict = {True: "yes", False: "**no**", None: ""}[row.met]
            print(f"| {name} | {row.work} | {row.measured} | {row.target} | {verdict} |", flush=True)
            missed |= row.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
