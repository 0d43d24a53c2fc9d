"""Keeps the shared calendar in step with the records counted."""

from collections.abc import Collection, Mapping

import msgspec

from retainer.profiles.calendar import NOT_BEGUN, Calendar, build_calendar, newest_days
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import Feed, Feeds
from retainer.store.connection import Connection
from retainer.store.counts import forget_days, read_day_counts
from retainer.store.state import read_state, replace_field


async def update_calendar(
    redis: Connection,
    feeds: Feeds,
    close_through: Mapping[Feed, int] | int = NO_DAY,
    accept: Collection[Feed] = (),
) -> Calendar:
    """Closes days, never beyond a feed's newest, and judges the health of closed ones afresh.

    For the feeds in `accept`, the present shortfall of records becomes the usual level.
    """
    wanted = (
        dict.fromkeys(feeds, close_through) if isinstance(close_through, int) else close_through
    )
    while True:
        state, counts = await read_state(redis), await read_day_counts(redis, feeds)
        stored = state.calendar(feeds)
        closed = {
            feed: max(stored[feed].closed, min(wanted.get(feed, NO_DAY), newest))
            for feed, newest in newest_days(counts.filled, feeds).items()
        }
        accepted = {feed: set(days.accepted) for feed, days in stored.items()}
        for feed in accept:
            accepted[feed] |= {stored[feed].short_since() or NO_DAY}
        calendar = build_calendar(counts, closed, accepted)
        begun = {feed.name: days for feed, days in calendar.items() if days != NOT_BEGUN}
        before = state.buckets[0].fields.get("calendar", "")
        after = msgspec.json.encode(state.calendars | begun).decode()
        if calendar == stored or await replace_field(redis, 0, "calendar", before, after):
            expired = {key: closed[feed] - WINDOW_DAYS for feed in feeds for key in feed.windows}
            await forget_days(redis, counts, expired)
            return calendar
