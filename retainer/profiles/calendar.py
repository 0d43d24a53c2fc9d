"""Which days of a feed are closed and healthy: only there does no record mean no usage."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from retainer.profiles.field_health import broken_fields
from retainer.profiles.record_health import short_days
from retainer.profiles.volumes import MEASURES, RECORDS, Volumes
from retainer.schemas.days import NO_DAY, WINDOW_DAYS

# How many subscribers have a record, by (feed, day).
FilledCounts: TypeAlias = Counter[tuple[int, int]]

# Profile format 2 kept no volumes, and a day that it partly stored cannot be judged by them.
_MEASURED_SHARE = 0.95


class DayCounts(NamedTuple):
    filled: FilledCounts
    volumes: Volumes


@dataclass(frozen=True)
class FeedCalendar:
    closed: int = NO_DAY  # this day and all before it
    begins: int = NO_DAY  # where history begins, within the window
    unhealthy: tuple[int, ...] = ()  # on these days, no record is unknown
    broken: tuple[tuple[int, int], ...] = ()  # (day, field): unknown, whatever a record says
    accepted: tuple[int, ...] = ()  # an operator has said that a lower level began on these days

    def days_late(self, due_day: int) -> int:
        return max(due_day - self.closed, 0) if self.closed > NO_DAY else 0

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


Calendar: TypeAlias = tuple[FeedCalendar, FeedCalendar]  # calls, data
EMPTY_CALENDAR: Calendar = (FeedCalendar(), FeedCalendar())


def build_calendar(
    counts: DayCounts, closed: Sequence[int], accepted: Sequence[Collection[int]] = ((), ())
) -> Calendar:
    """Looks at no day after a feed's closed one, so training cannot see the future through it."""
    calls, data = (_feed_calendar(counts, feed, closed[feed], accepted[feed]) for feed in range(2))
    return calls, data


def last_closed(calendar: Calendar) -> int:
    """Of either feed. NO_DAY until a first day has closed."""
    return max(feed.closed for feed in calendar)


def unknown_in(calendar: Calendar) -> set[int]:
    """The days on which some feed cannot show a silence."""
    unknown = {day for feed in calendar for day in feed.unhealthy}
    for feed in calendar:
        unknown |= {day for day, n in Counter(day for day, _ in feed.broken).items() if n == 4}
    return unknown


def newest_days(filled: Mapping[tuple[int, int], int]) -> list[int]:
    """The newest day seen on each feed."""
    return [max((day for of, day in filled if of == feed), default=NO_DAY) for feed in range(2)]


def _feed_calendar(
    counts: DayCounts, feed: int, closed: int, accepted: Collection[int]
) -> FeedCalendar:
    window = range(closed - WINDOW_DAYS + 1, closed + 1)
    filled = {day: count for day in window if (count := counts.filled.get((feed, day), 0)) > 0}
    if not filled:
        return FeedCalendar(closed, closed + 1) if closed > NO_DAY else FeedCalendar()
    begins, unhealthy = short_days(filled, closed, accepted)
    broken = _broken(counts.volumes, feed, {d: n for d, n in filled.items() if d >= begins})
    accepted = sorted({day for day in accepted if day in window})
    return FeedCalendar(closed, begins, tuple(unhealthy), broken, tuple(accepted))


def _broken(volumes: Volumes, feed: int, filled: dict[int, int]) -> tuple[tuple[int, int], ...]:
    days = [d for d, n in filled.items() if volumes[feed, d, RECORDS] >= _MEASURED_SHARE * n]
    if not days:
        return ()
    table = np.array([[volumes[feed, day, measure] for measure in range(MEASURES)] for day in days])
    return tuple((days[at], field) for at, field in np.argwhere(broken_fields(table)).tolist())
