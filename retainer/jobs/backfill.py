"""Loads history straight into Redis, beside any live traffic."""

import asyncio
from collections.abc import Callable

from retainer.files.history import History
from retainer.kafka.cluster import Cluster
from retainer.profiles.calendar import newest_days
from retainer.profiles.changes import Erased
from retainer.schemas.days import NO_DAY, today
from retainer.schemas.errors import RetainerError
from retainer.settings.root import Settings
from retainer.store.calendar import update_calendar
from retainer.store.commit import merge_quietly
from retainer.store.connection import Connection
from retainer.store.migration import ensure_migrated
from retainer.store.sent_files import as_first_sent
from retainer.store.state import (
    mark_backfilled,
    mark_backfilling,
    move_offsets,
    read_state,
    refuse_eviction,
)
from retainer.stream.erasures import read_erasures
from retainer.stream.opt_outs import restore_opt_outs
from retainer.stream.recovery import lost_offsets

# Redis does nothing else while one script writes these; it stays at some tens of milliseconds.
_SUBSCRIBERS_PER_WRITE = 2500  # half of a bucket of the history
_LANES = 3  # one each for reading, merging and Redis


async def backfill(
    history: History,
    settings: Settings,
    erased: dict[str, int],
    on_progress: Callable[[int], None] = lambda _: None,
    last_day: int | None = None,
) -> None:
    """Loads the days through `last_day`, or all. If it is interrupted, run it again."""
    day = today(settings.time_zone)
    last_day = day + 1 if last_day is None else last_day
    feeds = settings.all_feeds
    newest = newest_days(history.filled, feeds)
    complete = {feed: min(newest[feed], last_day, day - 1) for feed in feeds}
    history.distrust_undated(erased)
    async with Connection(settings.redis) as redis:
        await refuse_eviction(redis)
        await ensure_migrated(redis, settings)
        if settings.kafka.servers:  # first, so that no export meanwhile offers them
            async with Cluster(settings) as cluster:
                await cluster.ensure_topics()
                await restore_opt_outs(redis, cluster, settings)
        before = await read_state(redis)
        await mark_backfilling(redis, max(*complete.values(), before.last_closed), day)
        chunks = history.chunks(_SUBSCRIBERS_PER_WRITE, records_through=last_day)
        reading = asyncio.Lock()

        async def lane() -> None:
            while True:
                async with reading:
                    chunk = await asyncio.to_thread(next, chunks, None)
                if chunk is None:
                    return
                changes = chunk if last_day > day else chunk.between(NO_DAY, last_day)
                changes.erasures += [
                    Erased(row, erased[name])
                    for row, name in enumerate(chunk.ids)
                    if name in erased
                ]
                changes = await as_first_sent(redis, changes, settings.time_zone)
                await merge_quietly(redis, changes, before.calendar(feeds))
                on_progress(len(changes.ids))

        await asyncio.gather(*(lane() for _ in range(_LANES)))
        if (await read_state(redis)).servers != before.servers:
            raise RetainerError("Redis restarted meanwhile. Run the backfill again.")

        # Only now: until the marker is there, no worker starts on a Redis that was emptied.
        await update_calendar(redis, feeds, complete)
        await mark_backfilled(redis, history.first_day or day)


async def erased_subscribers(settings: Settings) -> dict[str, int]:
    """Whom a backfill must not bring back. Without a Kafka, nobody has been erased."""
    if settings.kafka.servers is None:
        return {}
    async with Cluster(settings) as cluster:
        await cluster.ensure_topics()
        return await read_erasures(cluster, settings)


async def skip_lost(settings: Settings) -> int:
    """Moves on to what Kafka still holds. Returns in how many partitions it had to."""
    async with Connection(settings.redis) as redis, Cluster(settings) as cluster:
        state = await read_state(redis)
        extents = await cluster.extents(await cluster.input_partitions())
        lost = lost_offsets(state, extents)
        await move_offsets(redis, state, {p: extents[p].first for p in lost})
    return len(lost)
