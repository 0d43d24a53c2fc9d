"""Keeps the shared calendar in step with the records counted."""

from collections.abc import Collection, Sequence

import msgspec

from retainer.profiles.calendar import Calendar, build_calendar, newest_days
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.store.connection import Connection
from retainer.store.counts import forget_days, read_day_counts
from retainer.store.state import read_state, replace_field


async def update_calendar(
    redis: Connection, close_through: Sequence[int] = (NO_DAY, NO_DAY), accept: Collection[int] = ()
) -> Calendar:
    """Closes days, never beyond a feed's newest, and judges the health of closed ones afresh.

    For the feeds in `accept`, the present shortfall of records becomes the usual level.
    """
    while True:
        state, counts = await read_state(redis), await read_day_counts(redis)
        closed = [
            max(feed.closed, min(wanted, newest))
            for feed, wanted, newest in zip(
                state.calendar, close_through, newest_days(counts.filled), strict=True
            )
        ]
        accepted = [set(feed.accepted) for feed in state.calendar]
        for feed in accept:
            accepted[feed] |= {state.calendar[feed].short_since() or NO_DAY}
        calendar = build_calendar(counts, closed, accepted)
        before, after = state.buckets[0].fields.get("calendar", ""), msgspec.json.encode(calendar)
        if calendar == state.calendar or await replace_field(
            redis, 0, "calendar", before, after.decode()
        ):
            await forget_days(redis, counts, [day - WINDOW_DAYS for day in closed])
            return calendar
