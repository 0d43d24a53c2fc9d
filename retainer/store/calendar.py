"""Keeps the shared calendar in step with the records counted."""

from collections.abc import Sequence

import msgspec

from retainer.profiles.calendar import Calendar, build_calendar, newest_days
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.store.connection import Connection
from retainer.store.counts import forget_filled, read_filled
from retainer.store.state import read_state, replace_field


async def update_calendar(
    redis: Connection, close_through: Sequence[int] = (NO_DAY, NO_DAY)
) -> Calendar:
    """Closes days, never beyond a feed's newest, and judges the health of closed ones afresh."""
    while True:
        state, filled = await read_state(redis), await read_filled(redis)
        closed = [
            max(feed.closed, min(wanted, newest))
            for feed, wanted, newest in zip(
                state.calendar, close_through, newest_days(filled), strict=True
            )
        ]
        calendar = build_calendar(filled, closed)
        before, after = state.buckets[0].fields.get("calendar", ""), msgspec.json.encode(calendar)
        if calendar == state.calendar or await replace_field(
            redis, 0, "calendar", before, after.decode()
        ):
            gone = [(feed, day) for feed, day in filled if day <= closed[feed] - WINDOW_DAYS]
            await forget_filled(redis, gone)
            return calendar
