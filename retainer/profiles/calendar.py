"""Which days of a feed are closed and healthy: only there does no record mean no usage."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from retainer.schemas.days import NO_DAY, WINDOW_DAYS

# How many subscribers have a record, by (feed, day).
FilledCounts: TypeAlias = Counter[tuple[int, int]]

HEALTHY_SHARE = 0.9  # of what that weekday usually fills
_CHANCE_SIGMAS = 3  # a small population varies more; below 12 subscribers every day passes
_PEER_WEEKS = 6
_TRICKLE_SHARE = 0.1  # a day under this share of the fullest holds stray events, not a delivery


@dataclass(frozen=True)
class FeedCalendar:
    closed: int = NO_DAY  # this day and all before it
    begins: int = NO_DAY  # where history begins, within the window
    unhealthy: tuple[int, ...] = ()

    def days_late(self, due_day: int) -> int:
        return max(due_day - self.closed, 0) if self.closed > NO_DAY else 0

    def recently_unhealthy(self) -> list[int]:
        return [day for day in self.unhealthy if day > self.closed - 7]


Calendar: TypeAlias = tuple[FeedCalendar, FeedCalendar]  # calls, data
EMPTY_CALENDAR: Calendar = (FeedCalendar(), FeedCalendar())


def build_calendar(filled: Mapping[tuple[int, int], int], closed: Sequence[int]) -> Calendar:
    """Looks at no day after a feed's closed one, so training cannot see the future through it."""
    calls, data = (
        _feed_calendar(
            {
                day: count
                for (of_feed, day), count in filled.items()
                if of_feed == feed and closed[feed] - WINDOW_DAYS < day <= closed[feed]
            },
            closed[feed],
        )
        for feed in range(2)
    )
    return calls, data


def last_closed(calendar: Calendar) -> int:
    """Of either feed. NO_DAY until a first day has closed."""
    return max(feed.closed for feed in calendar)


def newest_days(filled: Mapping[tuple[int, int], int]) -> list[int]:
    """The newest day seen on each feed."""
    return [max((day for of, day in filled if of == feed), default=NO_DAY) for feed in range(2)]


def _feed_calendar(filled: dict[int, int], closed: int) -> FeedCalendar:
    if not filled:
        return FeedCalendar(closed, closed + 1) if closed > NO_DAY else FeedCalendar()
    trickle = _TRICKLE_SHARE * max(filled.values())
    delivered = {day: count for day, count in filled.items() if count >= trickle}
    days = range(min(delivered), closed + 1)
    unhealthy = (day for day in days if filled.get(day, 0) < _least_healthy(day, delivered))
    return FeedCalendar(closed, days.start, tuple(unhealthy))


def _least_healthy(day: int, delivered: dict[int, int]) -> float:
    same_weekday = (other for other in delivered if other != day and (other - day) % 7 == 0)
    nearest = sorted(same_weekday, key=lambda other: (abs(other - day), other))[:_PEER_WEEKS]
    usual = statistics.median_high(delivered[other] for other in nearest or delivered)
    return HEALTHY_SHARE * usual - _CHANCE_SIGMAS * math.sqrt(usual)
