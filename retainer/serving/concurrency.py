"""How many calls one client has under way at one model server.

TensorFlow Serving gives each call a thread, and refuses calls once it has `--grpc_max_threads`.
No client can know how many others there are, so the limit adapts as TCP's window does.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

FIRST_LIMIT = 6  # by default a server on two cores has 8 threads, and some only listen
HIGHEST_LIMIT = 32
_ANSWERS_PER_STEP = 100


class ConcurrencyLimit:
    def __init__(self) -> None:
        self.limit = FIRST_LIMIT
        self._in_flight = 0
        self._answers = 0
        self._queue = asyncio.Lock()  # first come, first served
        self._released = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[int]:
        """Gives the number of calls under way, with this one."""
        async with self._queue:
            while self._in_flight >= self.limit:
                self._released.clear()
                await self._released.wait()
            self._in_flight += 1
        try:
            yield self._in_flight
        finally:
            self._in_flight -= 1
            self._released.set()

    def note_answer(self, in_flight: int) -> None:
        self._answers += in_flight >= self.limit  # a limit that is not reached proves nothing
        if self._answers >= _ANSWERS_PER_STEP:
            self.limit, self._answers = min(self.limit + 1, HIGHEST_LIMIT), 0

    def note_refusal(self, in_flight: int) -> None:
        """Half of what was too many, so that one burst of refusals halves it only once."""
        self.limit, self._answers = min(self.limit, max(in_flight // 2, 1)), 0
