"""Shares a session's cumulative counters out among the days that it spans."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import TypeAlias

from retainer.profiles.details import UNKNOWN_AMOUNT, Reading
from retainer.schemas.days import WINDOW_DAYS, day_at, start_ms
from retainer.schemas.feeds import Feed

Totals: TypeAlias = list[int | None]  # by field, in thousandths

_LONGEST_MS = WINDOW_DAYS * 86_400_000
_CLOCK_SLACK_MS = 60_000


def with_reading(readings: Sequence[Reading], new: Reading) -> list[Reading]:
    """Only the last of each day is kept, in whatever order they come."""
    return list({one.day: one for one in sorted([*readings, new])}.values())


def session_days(readings: Sequence[Reading], feed: Feed, zone: tzinfo) -> dict[int, Totals]:
    """What grew between two readings is spread evenly over the time between them."""
    days: dict[int, Totals] = {}
    durations = [at for at, field in enumerate(feed.fields) if field.unit == "seconds"]
    since_ms, seen = None, [0] * len(feed.fields)

    def add(day: int, at: int, amount: int) -> None:
        totals = days.setdefault(day, [None] * len(seen))
        totals[at] = (totals[at] or 0) + amount

    for _, time_ms, amounts in readings:
        lasted_ms = max((amounts[at] for at in durations), default=UNKNOWN_AMOUNT)
        began_ms = max(time_ms - min(max(lasted_ms, 0), _LONGEST_MS), 0)
        # Equipment uses an id again after a restart.
        if since_ms is None or (lasted_ms >= 0 and began_ms > since_ms + _CLOCK_SLACK_MS):
            since_ms, seen = began_ms, [0] * len(seen)
        spans, whole_ms = list(_by_day(since_ms, time_ms, zone)), time_ms - since_ms
        for at, amount in enumerate(amounts):
            if amount == UNKNOWN_AMOUNT:
                continue
            grown, seen[at] = max(amount - seen[at], 0), max(amount, seen[at])
            for day, start, end in spans:
                if at in feed.counter_places or not whole_ms:  # it counts where it begins
                    add(day, at, grown * (day == spans[0][0]))
                else:
                    add(day, at, grown * end // whole_ms - grown * start // whole_ms)
        since_ms = time_ms
    return days


def _by_day(from_ms: int, to_ms: int, zone: tzinfo) -> Iterator[tuple[int, int, int]]:
    """Each day, and where its part starts and ends, counted from `from_ms`."""
    for day in range(day_at(from_ms / 1000, zone), day_at(to_ms / 1000, zone) + 1):
        start, end = max(start_ms(day, zone), from_ms), min(start_ms(day + 1, zone), to_ms)
        yield day, start - from_ms, end - from_ms
