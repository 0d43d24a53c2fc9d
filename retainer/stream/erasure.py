"""Forgets subscribers. The compacted erasures topic is the record that no restore can undo."""

from contextlib import suppress

import msgspec

from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes, Erased
from retainer.schemas.days import to_date, to_day, today
from retainer.schemas.events import Erasure
from retainer.schemas.settings import Settings
from retainer.store.commit import Update, merge_quietly
from retainer.store.connection import Connection
from retainer.store.scan import PAGE
from retainer.stream.kafka import Cluster
from retainer.stream.producer import Producer
from retainer.stream.publishing import Publisher


async def erase(redis: Connection, producer: Producer, settings: Settings, ids: list[str]) -> None:
    """Takes effect at once, with or without a worker."""
    day = today(settings.time_zone)
    messages = [(i.encode(), msgspec.json.encode(Erasure(i, to_date(day)))) for i in ids]
    await producer.deliver(settings.kafka.topic("erasures"), messages)
    await apply_erasures(redis, dict.fromkeys(ids, day))
    await Publisher(redis, producer, settings).drain_abandoned(older_than_s=0)


async def read_erasures(cluster: Cluster, settings: Settings) -> dict[str, int]:
    """The day through which each erased subscriber is forgotten."""
    days: dict[str, int] = {}
    async for records in cluster.read_all([settings.kafka.topic("erasures")]):
        for record in records:
            with suppress(ValueError, TypeError, RecursionError):  # the worker dead-letters it
                erasure = msgspec.json.decode(record.value, type=Erasure)
                if (day := to_day(erasure.date)) <= today(settings.time_zone) + 1:
                    days[erasure.subscriber_id] = max(day, days.get(erasure.subscriber_id, day))
    return days


async def apply_erasures(redis: Connection, days: dict[str, int]) -> None:
    """Leaves a tombstone for the scores topic in the outbox."""

    async def owe_tombstones(update: Update) -> None:
        update.announce = update.write.copy()

    everyone = list(days)
    for start in range(0, len(everyone), PAGE):
        ids = everyone[start : start + PAGE]
        changes = Changes(ids, erasures=[Erased(row, days[i]) for row, i in enumerate(ids)])
        await merge_quietly(redis, changes, EMPTY_CALENDAR, owe_tombstones)
