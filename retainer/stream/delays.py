"""Since when events have waited, and days have been due to close. Pure: the time is an argument."""

from collections import deque
from collections.abc import Iterable, Mapping

from retainer.store.state import Partition

_MOST_NOTED = 1000


class Delays:
    """Goes by when this worker first saw something waiting: producers' clocks cannot be trusted."""

    def __init__(self) -> None:
        self._ends: deque[tuple[float, Mapping[Partition, int]]] = deque()
        self.unclosed_since_s: dict[str, float] = {}

    @property
    def unapplied_since_s(self) -> float | None:
        return self._ends[0][0] if self._ends else None

    def note_ends(
        self, now_s: float, ends: Mapping[Partition, int], offsets: Mapping[Partition, int]
    ) -> None:
        if len(self._ends) == _MOST_NOTED:
            self._ends.pop()
        self._ends.append((now_s, ends))
        while self._ends and all(offsets.get(p, end) >= end for p, end in self._ends[0][1].items()):
            self._ends.popleft()

    def note_unclosed(self, now_s: float, feeds: Iterable[str]) -> None:
        self.unclosed_since_s = {feed: self.unclosed_since_s.get(feed, now_s) for feed in feeds}
