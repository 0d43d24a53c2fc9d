"""Rebuilds the profiles that were set aside, from history files and from what Kafka still holds."""

import numpy as np

from retainer.files.history import History
from retainer.kafka.cluster import Cluster
from retainer.kafka.decoder import Decoder, by_partition
from retainer.profiles.calendar import FeedCalendar
from retainer.profiles.changes import Changes, Usage
from retainer.schemas.days import NO_DAY, WINDOW_DAYS, clock_ms, today
from retainer.schemas.feeds import Feed
from retainer.settings.root import Settings
from retainer.store.commit import Update, merge_quietly
from retainer.store.connection import Connection
from retainer.store.damaged import damaged_ids
from retainer.store.migration import ensure_migrated, sweep_again
from retainer.store.profiles import all_profiles
from retainer.store.sent_files import as_first_sent
from retainer.store.state import read_state
from retainer.stream.erasures import read_erasures
from retainer.stream.recovery import remember_sent_alerts


async def find_damaged(redis: Connection, settings: Settings) -> list[str]:
    await ensure_migrated(redis, settings)
    async for _ in all_profiles(redis):
        pass  # reading one is what sets it aside
    return await damaged_ids(redis)


async def repair(
    redis: Connection, cluster: Cluster, settings: Settings, ids: list[str], history: History | None
) -> list[str]:
    """Returns those whom the history does not hold. If it is interrupted, run it again."""
    calendar = (await read_state(redis)).calendar(settings.all_feeds)
    wanted, on_file = set(ids), set()

    async def uncounted(update: Update) -> None:
        update.merged.outcomes.clear()  # the calendar counted these days when they first came

    async def merge(changes: Changes) -> list[str]:
        theirs = changes.only(np.array([name in wanted for name in changes.ids], bool))
        theirs = await as_first_sent(redis, theirs, settings.time_zone)
        await merge_quietly(redis, theirs, calendar, uncounted)
        return theirs.ids

    if history:
        history.distrust_undated(await read_erasures(cluster, settings))
        for chunk in history.chunks(records_through=today(settings.time_zone)):
            on_file.update(await merge(chunk))
    decoder = Decoder(settings)
    async for records in cluster.read_all(await cluster.input_topics()):
        fetched = by_partition(records)
        await decoder.prepare(fetched)
        await merge(decoder.decode(fetched, clock_ms()).changes)
    await remember_sent_alerts(redis, cluster, settings, 0, wanted)

    async def release(update: Update) -> None:
        await uncounted(update)
        update.profiles.fixed["damaged"], update.write[:] = 0, True

    for name in ids:
        known = history if name in on_file else None
        unknown = {feed: _unknown_days(feed, days, known) for feed, days in calendar.items()}
        await merge_quietly(redis, Changes([name], unknown), calendar, release)
    await sweep_again(redis)
    return sorted(wanted - on_file)


def _unknown_days(feed: Feed, calendar: FeedCalendar, history: History | None) -> Usage:
    """Empty records for the closed days that no file covers, which would else read as silence."""
    closed = calendar.closed
    covered = history.rows_by_day(feed.name) if history else {}
    window = range(closed - WINDOW_DAYS + 1, closed + 1) if closed > NO_DAY else ()
    days = np.array([day for day in window if day not in covered], np.int32)
    return Usage.of(
        np.zeros_like(days), days, np.full((len(days), len(feed.fields)), np.nan, np.float32)
    )
