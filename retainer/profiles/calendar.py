"""Which days of a feed are closed and healthy: only there does no record mean no usage."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from retainer.profiles.field_health import broken_fields
from retainer.profiles.record_health import HEALTHY_SHARE, SPARSE_HEALTHY_SHARE, short_days
from retainer.profiles.volumes import MEASURES, RECORDS, FilledCounts, Volumes
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import SHIPPED_FEEDS, Feed, Feeds

# Profile format 2 kept no volumes, and a day that it partly stored cannot be judged by them.
_MEASURED_SHARE = 0.95


class DayCounts(NamedTuple):
    feeds: Feeds
    filled: FilledCounts
    volumes: Volumes


@dataclass(frozen=True)
class FeedCalendar:
    closed: int = NO_DAY  # this day and all before it
    begins: int = NO_DAY  # where history begins, within the window
    unhealthy: tuple[int, ...] = ()  # on these days, no record is unknown
    broken: tuple[tuple[int, int], ...] = ()  # (day, field): unknown, whatever a record says
    accepted: tuple[int, ...] = ()  # an operator has said that a lower level began on these days
    quiet_days: int = 0  # a rare feed has gone this long without a record, and was not late

    def days_late(self, due_day: int) -> int:
        return max(due_day - self.closed - self.quiet_days, 0) if self.closed > NO_DAY else 0

    def unhealthy_or_broken(self) -> list[int]:
        return sorted({*self.unhealthy, *(day for day, _ in self.broken)})

    def recently_unhealthy(self) -> list[int]:
        return [day for day in self.unhealthy_or_broken() if day > self.closed - 7]

    def short_since(self) -> int | None:
        """The first of the unhealthy days that last through the closed one."""
        day = self.closed
        while day in self.unhealthy:
            day -= 1
        return day + 1 if day < self.closed else None


Calendar: TypeAlias = Mapping[Feed, FeedCalendar]  # of every declared feed
NOT_BEGUN = FeedCalendar()
EMPTY_CALENDAR: Calendar = dict.fromkeys(SHIPPED_FEEDS, NOT_BEGUN)


def build_calendar(
    counts: DayCounts,
    closed: Mapping[Feed, int],
    accepted: Mapping[Feed, Collection[int]] | None = None,
) -> Calendar:
    """Looks at no day after a feed's closed one, so training cannot see the future through it."""
    return {
        feed: _feed_calendar(counts, feed, closed[feed], (accepted or {}).get(feed, ()))
        for feed in counts.feeds
    }


def last_closed(calendar: Calendar) -> int:
    """Of any feed. NO_DAY until a first day has closed."""
    return max(days.closed for days in calendar.values())


def silence_feeds(calendar: Calendar) -> Calendar:
    """The feeds that must be whole for a silence to show. Sparse ones only where no other runs."""
    running = {feed: days for feed, days in calendar.items() if feed.use and days.closed > NO_DAY}
    return {feed: days for feed, days in running.items() if feed.kind == "totals"} or running


def unknown_in(calendar: Calendar) -> set[int]:
    """The days on which some feed cannot show a silence."""
    unknown: set[int] = set()
    for feed, days in silence_feeds(calendar).items():
        hidden = Counter(day for day, field in days.broken if feed.field_names[field] in feed.use)
        unknown.update(days.unhealthy, (day for day, n in hidden.items() if n == len(feed.use)))
    return unknown


def newest_days(filled: Mapping[tuple[int, int], int], feeds: Feeds) -> dict[Feed, int]:
    """The newest day seen on each feed."""
    return {
        feed: max((day for key, day in filled if key == feed.key), default=NO_DAY) for feed in feeds
    }


def _feed_calendar(
    counts: DayCounts, feed: Feed, closed: int, accepted: Collection[int]
) -> FeedCalendar:
    if closed == NO_DAY:
        return NOT_BEGUN
    window = range(closed - WINDOW_DAYS + 1, closed + 1)
    filled = {day: n for day in window if (n := counts.filled.get((feed.key, day), 0)) > 0}
    if not filled:
        return FeedCalendar(closed, closed + 1)
    is_dense = feed.kind == "totals"
    share = HEALTHY_SHARE if is_dense else SPARSE_HEALTHY_SHARE
    begins, unhealthy = short_days(filled, closed, accepted, share)
    begun = {day: count for day, count in filled.items() if day >= begins}
    accepted = sorted({day for day in accepted if day in window})
    quiet_days = 0 if is_dense else _longest_lull([*begun, *unhealthy])
    broken = _broken(counts.volumes, feed, begun)
    return FeedCalendar(closed, begins, tuple(unhealthy), broken, tuple(accepted), quiet_days)


def _longest_lull(days: list[int]) -> int:
    return max((later - day - 1 for day, later in pairwise(sorted(set(days)))), default=0)


def _broken(volumes: Volumes, feed: Feed, filled: dict[int, int]) -> tuple[tuple[int, int], ...]:
    broken = []
    for key, fields in feed.windows.items():
        if days := [
            d for d, n in filled.items() if volumes[key, d, RECORDS] >= _MEASURED_SHARE * n
        ]:
            table = np.array([[volumes[key, day, of] for of in range(MEASURES)] for day in days])
            found = np.argwhere(broken_fields(table)[:, : len(feed.fields[fields])]).tolist()
            broken += [(days[at], fields.start + field) for at, field in found]
    return tuple(sorted(broken))
