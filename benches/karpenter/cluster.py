"""The controllers that call DescribeInstances, with the concurrency of a Karpenter that has 4 CPUs."""

import asyncio
import itertools
import random
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

from .ec2 import Ec2
from .provider import Describe, Provider

# From a launch until its kubelet has joined.
REGISTRATION_SECONDS = 30


class Cluster:
    def __init__(self, tasks: asyncio.TaskGroup, provider: Provider, speed: float) -> None:
        self.tasks, self.provider, self.speed = tasks, provider, speed
        self.running: set[asyncio.Task[None]] = set()
        self.launched: list[str] = []
        self.deleted: set[str] = set()
        self.tagged = 0
        self.drift_workers = asyncio.Semaphore(60)
        self.termination_workers = asyncio.Semaphore(349)
        self.claim_workers = asyncio.Semaphore(1203)
        self.tagging_worker = asyncio.Lock()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self.tasks.create_task(work)
        self.running.add(task)
        task.add_done_callback(self.running.discard)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds / self.speed)

    def start_listing(self, phases: random.Random | None = None) -> None:
        """The two collectors and the capacity-type controller. With `phases`, as if they had long been running."""
        for period, quick_rounds in [(120, 20), (120, 0), (60, 0)]:
            first = [phases.uniform(0, period)] if phases else [0, *[10] * quick_rounds]
            self.spawn(self.keep_listing(itertools.chain(first, itertools.repeat(period))))

    async def keep_listing(self, pauses: Iterable[float]) -> None:
        for pause in pauses:
            await self.sleep(pause)
            await self.provider.list_all()

    async def add_node(self) -> None:
        """Returns when the node has registered. Each change of its NodeClaim starts a drift check."""
        async with self.claim_workers:
            instance = await self.provider.launches.add(None)
        self.launched.append(instance)
        self.spawn(self.check_drift(instance))
        await self.sleep(REGISTRATION_SECONDS)
        self.spawn(self.check_drift(instance))
        self.spawn(self.tag(instance))

    async def check_drift(self, instance: str) -> None:
        async with self.drift_workers:
            if instance not in self.provider.known and instance not in self.deleted:
                await self.provider.get(instance)

    async def tag(self, instance: str) -> None:
        async with self.tagging_worker:
            if instance not in self.deleted and await self.provider.get(instance):
                await self.provider.tag(instance)
                self.tagged += 1
                await self.sleep(1)

    async def remove_node(self, instance: str) -> None:
        """The Node's finalizer polls until the instance is gone, and then the NodeClaim's does."""
        self.deleted.add(instance)
        for workers in (self.termination_workers, self.claim_workers):
            while True:
                async with workers:
                    if not await self.provider.delete(instance):
                        break
                await self.sleep(5)


@asynccontextmanager
async def running_cluster(name: str, ec2: Ec2, describe: Describe, speed: float = 1) -> AsyncIterator[Cluster]:
    async with asyncio.TaskGroup() as tasks:
        cluster = Cluster(tasks, Provider(tasks, name, ec2, describe), speed)
        yield cluster
        for task in cluster.running:
            task.cancel()
