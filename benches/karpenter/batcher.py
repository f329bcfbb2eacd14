"""Karpenter's pkg/batcher. Each of its batchers has one bucket here, since all requests of a kind are alike."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_SECONDS = 1


class Batcher(Generic[Item, Result]):
    def __init__(
        self,
        tasks: asyncio.TaskGroup,
        execute: Callable[[list[Item]], Awaitable[list[Result]]],
        idle_seconds: float,
        max_items: int,
    ) -> None:
        self.tasks, self.execute, self.idle_seconds, self.max_items = tasks, execute, idle_seconds, max_items
        self.queue: asyncio.Queue[tuple[Item, asyncio.Future[Result]]] = asyncio.Queue()
        self.is_collecting = False

    async def add(self, item: Item) -> Result:
        result: asyncio.Future[Result] = asyncio.Future()
        self.queue.put_nowait((item, result))
        if not self.is_collecting:
            self.is_collecting = True
            self.tasks.create_task(self.collect())
        return await result

    async def collect(self) -> None:
        while not self.queue.empty():
            batch = [self.queue.get_nowait()]
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_SECONDS):
                    while len(batch) < self.max_items:
                        async with asyncio.timeout(self.idle_seconds):
                            batch.append(await self.queue.get())
            self.tasks.create_task(self.send(batch))
        self.is_collecting = False

    async def send(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        for (_, waiter), result in zip(batch, await self.execute([item for item, _ in batch]), strict=True):
            if not waiter.done():
                waiter.set_result(result)
