"""The compacted erasures topic is the record that no restore can undo."""

from contextlib import suppress
from typing import Any

import msgspec

from retainer.kafka.cluster import Cluster
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes, Erased
from retainer.schemas.days import to_day, today
from retainer.schemas.events import Erasure
from retainer.schemas.ids import stored_id
from retainer.settings.root import Settings
from retainer.store.commit import Update, merge_quietly
from retainer.store.connection import Connection
from retainer.store.scan import PAGE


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


async def apply_erasures(redis: Connection, days: dict[str, int]) -> None:
    """Leaves a tombstone for the scores topic in the outbox."""

    async def owe_tombstones(update: Update) -> None:
        update.announce = update.write.copy()

    everyone = list(days)
    for start in range(0, len(everyone), PAGE):
        ids = everyone[start : start + PAGE]
        changes = Changes(ids, erasures=[Erased(row, days[i]) for row, i in enumerate(ids)])
        await merge_quietly(redis, changes, EMPTY_CALENDAR, owe_tombstones)
