"""Forgets subscribers. The compacted erasures topic is the record that no restore can undo."""

from contextlib import suppress
from typing import Any

import msgspec

from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes, Erased
from retainer.schemas.days import to_date, to_day, today
from retainer.schemas.events import SOURCES, Erasure
from retainer.schemas.ids import stored_id
from retainer.schemas.settings import Settings
from retainer.store.commit import Update, merge_quietly
from retainer.store.connection import Connection
from retainer.store.profiles import read_profiles
from retainer.store.scan import PAGE
from retainer.store.state import read_state
from retainer.stream.kafka import Cluster
from retainer.stream.producer import Producer
from retainer.stream.publishing import Publisher


async def erase(
    redis: Connection, cluster: Cluster, producer: Producer, settings: Settings, ids: list[str]
) -> dict[str, int]:
    """Takes effect at once, with or without a worker. Returns the day that each is erased through.

    That is tomorrow wherever a record dated tomorrow is stored, or may be waiting in Kafka.
    """
    day = today(settings.time_zone)
    await cluster.partitions([settings.kafka.topic("erasures")])  # or there is nowhere to record it
    waiting = await _events_are_waiting(redis, cluster, settings)
    ahead = waiting | ((await read_profiles(redis, ids)).last_heard() > day)
    days = dict(zip(ids, (day + ahead).tolist(), strict=True))
    messages = [(i.encode(), msgspec.json.encode(Erasure(i, to_date(days[i])))) for i in ids]
    await producer.deliver(settings.kafka.topic("erasures"), messages)
    await apply_erasures(redis, days)
    await Publisher(redis, producer, settings).drain_abandoned(older_than_s=0)
    return days


async def read_erasures(cluster: Cluster, settings: Settings) -> dict[str, int]:
    """The day through which each erased subscriber is forgotten."""
    days: dict[str, int] = {}
    async for records in cluster.read_all([settings.kafka.topic("erasures")]):
        days |= {i: max(day, days.get(i, day)) for i, day in erasures_in(records, settings).items()}
    return days


def erasures_in(records: list[Any], settings: Settings) -> dict[str, int]:
    days: dict[str, int] = {}
    for record in records:
        with suppress(ValueError, TypeError, RecursionError):  # the worker dead-letters it
            erasure = msgspec.json.decode(record.value, type=Erasure)
            if (day := to_day(erasure.date)) <= today(settings.time_zone) + 1:
                name = stored_id(erasure.subscriber_id, settings.country)
                days[name] = max(day, days.get(name, day))
    return days


async def _events_are_waiting(redis: Connection, cluster: Cluster, settings: Settings) -> bool:
    topics = map(settings.kafka.topic, SOURCES)
    extents, state = (
        await cluster.extents(await cluster.partitions(topics)),
        await read_state(redis),
    )
    return any((state.offset(p) or e.first) < e.high_watermark for p, e in extents.items())


async def apply_erasures(redis: Connection, days: dict[str, int]) -> None:
    """Leaves a tombstone for the scores topic in the outbox."""

    async def owe_tombstones(update: Update) -> None:
        update.announce = update.write.copy()

    everyone = list(days)
    for start in range(0, len(everyone), PAGE):
        ids = everyone[start : start + PAGE]
        changes = Changes(ids, erasures=[Erased(row, days[i]) for row, i in enumerate(ids)])
        await merge_quietly(redis, changes, EMPTY_CALENDAR, owe_tombstones)
