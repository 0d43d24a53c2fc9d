"""The counters that each commit raises: records by day, and what became of events."""

import datetime
from collections import Counter
from collections.abc import Mapping
from typing import Any

from retainer.profiles.calendar import DayCounts
from retainer.profiles.volumes import FilledCounts
from retainer.schemas.days import NO_DAY, today
from retainer.schemas.feeds import Feeds
from retainer.store.connection import Connection


def utc_day() -> int:
    return today(datetime.UTC)


def counts_key(day: int | None = None) -> str:
    return "counts" if day is None else f"counts:{day}"


def counter_field(key: tuple[int, ...]) -> str:
    return ":".join(map(str, key))


async def read_filled(redis: Connection) -> FilledCounts:
    return await _by_day(redis, "filled")


async def read_day_counts(redis: Connection, feeds: Feeds) -> DayCounts:
    return DayCounts(feeds, await read_filled(redis), await _by_day(redis, "volumes"))


async def forget_days(redis: Connection, counts: DayCounts, through: Mapping[int, int]) -> None:
    """Drops the counters of each window through that day."""
    for name, keys in (("filled", counts.filled), ("volumes", counts.volumes)):
        fields = [counter_field(key) for key in keys if key[1] <= through.get(key[0], NO_DAY)]
        for bucket in redis.buckets if fields else ():
            await redis.call("hdel", redis.key(bucket, name), *fields)


async def _by_day(redis: Connection, name: str) -> Counter[Any]:
    summed = await _summed(redis, name)
    return Counter({tuple(map(int, field.split(":"))): n for field, n in summed.items()})


async def total_counts(redis: Connection) -> Counter[str]:
    return await _summed(redis, counts_key())


async def recent_counts(redis: Connection) -> Counter[str]:
    """Of today and yesterday, by the clock."""
    day = utc_day()
    return await _summed(redis, counts_key(day)) + await _summed(redis, counts_key(day - 1))


async def _summed(redis: Connection, name: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for bucket in redis.buckets:
        stored = await redis.call("hgetall", redis.key(bucket, name))
        total.update({field.decode(): int(count) for field, count in stored.items()})
    return total
