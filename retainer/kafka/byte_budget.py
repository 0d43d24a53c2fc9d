"""A semaphore that counts bytes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class ByteBudget:
    def __init__(self, total: int) -> None:
        self._total = total
        self._held = 0
        self._queue = asyncio.Lock()  # first come, first served, or a large one would starve
        self._released = asyncio.Event()

    @asynccontextmanager
    async def holding(self, size: int) -> AsyncIterator[None]:
        """What is larger than the whole budget goes alone."""
        async with self._queue:
            while self._held and self._held + size > self._total:
                self._released.clear()
                await self._released.wait()
            self._held += size
        try:
            yield
        finally:
            self._held -= size
            self._released.set()
