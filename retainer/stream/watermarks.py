"""Closes each feed's days by itself."""

import time
from dataclasses import dataclass

from retainer.kafka.cluster import Cluster
from retainer.profiles.calendar import newest_days
from retainer.profiles.volumes import FilledCounts
from retainer.schemas.days import day_at
from retainer.schemas.feeds import Feed
from retainer.settings.root import Settings
from retainer.store.calendar import update_calendar
from retainer.store.connection import Connection
from retainer.store.counts import read_filled
from retainer.store.state import Partition, read_state
from retainer.stream.delays import Delays

# A day whose records grew by more than this between two looks is still arriving.
_STILL_ARRIVING = 0.01


def due_day(settings: Settings, now_s: float) -> int:
    """The newest day whose grace period has passed."""
    return day_at(now_s - settings.worker.grace_hours * 3600, settings.time_zone) - 1


@dataclass
class _Look:
    due_day: int
    ends: dict[Partition, int]
    filled: FilledCounts


class DayCloser:
    """A day closes once all that was in Kafka after its grace period has been applied."""

    def __init__(self, redis: Connection, cluster: Cluster, settings: Settings) -> None:
        self._redis = redis
        self._cluster = cluster
        self._settings = settings
        self._earlier: _Look | None = None
        self.delays = Delays()
        self.topics: list[str] = []  # the inputs that the cluster had at the last look

    async def look(self) -> None:
        due = due_day(self._settings, time.time())
        partitions = await self._cluster.input_partitions()
        self.topics = sorted({topic for topic, _ in partitions})
        extents = await self._cluster.extents(partitions)
        # What an open transaction holds back is part of the day too.
        ends = {p: extent.high_watermark for p, extent in extents.items()}
        state = await read_state(self._redis)
        now = _Look(due, ends, await read_filled(self._redis))
        offsets = {p: state.offset(p) or extent.first for p, extent in extents.items()}
        self.delays.note_ends(time.time(), ends, offsets)

        feeds, close_through = self._settings.all_feeds, {}
        earlier, self._earlier = self._earlier, now
        if earlier and all(offsets.get(p, end) >= end for p, end in earlier.ends.items()):
            for feed, newest in newest_days(earlier.filled, feeds).items():
                day = min(earlier.due_day, newest)
                if _has_stopped_growing(earlier.filled, now.filled, feed, day):
                    close_through[feed] = day
        calendar = await update_calendar(self._redis, feeds, close_through)
        seen = newest_days(now.filled, feeds)
        unclosed = [f.name for f, days in calendar.items() if days.closed < min(due, seen[f])]
        self.delays.note_unclosed(time.time(), unclosed)


def _has_stopped_growing(earlier: FilledCounts, now: FilledCounts, feed: Feed, day: int) -> bool:
    """Whether that day and the week before it have stopped filling."""
    week = [(feed.key, day - back) for back in range(7)]
    return all(now[key] <= earlier[key] * (1 + _STILL_ARRIVING) for key in week)
