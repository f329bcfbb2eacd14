"""Runs one half of the replay at any size. The exit status is 1 if a target is missed."""

import argparse
import asyncio
import sys

from . import NODES, misses, savings

parser = argparse.ArgumentParser(prog="python3 -m karpenter", description=__doc__)
parser.add_argument("half", choices=["misses", "savings"])
parser.add_argument("--nodes", type=int, default=NODES, help="of each cluster")
parser.add_argument("--speed", type=float, default=1, help="misses only: run the cluster this much faster, up to 10")
options = parser.parse_args()

rows = asyncio.run(
    misses.measure(options.nodes, options.speed) if options.half == "misses" else savings.measure(options.nodes)
)
for row in rows:
    print(f"{row.work}: {row.measured}{f' (MISSED: {row.target})' if row.met is False else ''}")
sys.exit(any(row.met is False for row in rows))
