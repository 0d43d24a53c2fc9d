"""A value that is slow to get, fetched only while somebody asks for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

_T = TypeVar("_T")
_PATIENCE_S = 1  # a server that is away must not hold up a page
_WORTHLESS_AFTER_S = 60


class CachedValue(Generic[_T]):
    """However many ask, one fetch runs at a time."""

    def __init__(self, fetch: Callable[[], Awaitable[_T]], fresh_s: float) -> None:
        self._fetch, self._fresh_s = fetch, fresh_s
        self._value: _T | None = None
        self._fetched_at = -float("inf")
        self._task: asyncio.Task[None] | None = None
        self._started_at = 0.0

    async def get(self) -> _T | None:
        """None while a fetch takes long and there is nothing recent to give instead."""
        now = time.monotonic()
        if self._task and self._task.done():
            finished, self._task = self._task, None
            finished.result()
        if self._task is None and now - self._fetched_at > self._fresh_s:
            self._task, self._started_at = asyncio.create_task(self._refresh()), now
        if self._task and now - self._fetched_at > 5 * self._fresh_s:
            await asyncio.wait([self._task], timeout=self._started_at + _PATIENCE_S - now)
        return self._value if time.monotonic() - self._fetched_at < _WORTHLESS_AFTER_S else None

    async def _refresh(self) -> None:
        self._value = await self._fetch()
        self._fetched_at = time.monotonic()
