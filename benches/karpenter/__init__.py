"""A replay of Karpenter's EC2 calls, read from karpenter-provider-aws 1d92708 and karpenter 2266468."""

from collections.abc import AsyncIterator

from rig import Row

from . import misses, savings

NODES = 2000


async def run() -> AsyncIterator[Row]:
    for row in await misses.measure(NODES):
        yield row
    for row in await savings.measure(NODES):
        yield row
