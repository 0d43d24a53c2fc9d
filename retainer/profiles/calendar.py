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
_PEER_WEEKS = 4
_TRICKLE_SHARE = 0.1  # leading days under this share of the fullest are stray events, not history


@dataclass(frozen=True)
class FeedCalendar:
    closed: int = NO_DAY  # this day and all before it
    begins: int = NO_DAY  # where history begins, within the window
    unhealthy: tuple[int, ...] = ()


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


def newest_days(filled: Mapping[tuple[int, int], int]) -> list[int]:
    """The newest day seen on each feed."""
    return [max((day for of, day in filled if of == feed), default=NO_DAY) for feed in range(2)]


def _feed_calendar(filled: dict[int, int], closed: int) -> FeedCalendar:
    if not filled:
        return FeedCalendar(closed, closed + 1) if closed > NO_DAY else FeedCalendar()
    trickle = _TRICKLE_SHARE * max(filled.values())
    begins = min(day for day, count in filled.items() if count >= trickle)
    history = {day: count for day, count in filled.items() if day >= begins}
    unhealthy = (day for day in range(begins, closed + 1) if not _is_healthy(day, history))
    return FeedCalendar(closed, begins, tuple(unhealthy))


def _is_healthy(day: int, history: dict[int, int]) -> bool:
    count = history.get(day, 0)
    weeks = range(-_PEER_WEEKS, _PEER_WEEKS + 1)
    peers = [history[day + 7 * week] for week in weeks if week and day + 7 * week in history]
    usual = statistics.median_high(peers or history.values())
    # In an outage of many weeks, the peers are a trickle too.
    if usual < _TRICKLE_SHARE * max(history.values()):
        usual = max(history.values())
    return count >= HEALTHY_SHARE * usual - _CHANCE_SIGMAS * math.sqrt(usual)
