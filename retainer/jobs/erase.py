"""Forgets subscribers."""

import msgspec

from retainer.kafka.cluster import Cluster
from retainer.kafka.producer import Producer
from retainer.schemas.days import to_date, today
from retainer.schemas.events import Erasure
from retainer.settings.root import Settings
from retainer.store.connection import Connection
from retainer.store.profiles import read_profiles
from retainer.store.state import read_state
from retainer.stream.erasures import apply_erasures
from retainer.stream.publisher import Publisher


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


async def _events_are_waiting(redis: Connection, cluster: Cluster, settings: Settings) -> bool:
    partitions = [
        p for p in await cluster.input_partitions() if p[0] != settings.kafka.topic("erasures")
    ]
    extents, state = await cluster.extents(partitions), await read_state(redis)
    return any((state.offset(p) or e.first) < e.high_watermark for p, e in extents.items())
