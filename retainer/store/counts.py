"""The counters that each commit raises: records by day, and what became of events."""

import datetime
from collections import Counter

from retainer.profiles.calendar import FilledCounts
from retainer.schemas.days import today
from retainer.store.connection import Connection


def utc_day() -> int:
    return today(datetime.UTC)


def counts_key(day: int | None = None) -> str:
    return "counts" if day is None else f"counts:{day}"


def filled_field(feed: int, day: int) -> str:
    return f"{feed}:{day}"


async def read_filled(redis: Connection) -> FilledCounts:
    filled: FilledCounts = Counter()
    for field, count in (await _summed(redis, "filled")).items():
        feed, day = field.split(":")
        filled[int(feed), int(day)] = count
    return filled


async def forget_filled(redis: Connection, cells: list[tuple[int, int]]) -> None:
    for bucket in redis.buckets if cells else ():
        await redis.call("hdel", redis.key(bucket, "filled"), *(filled_field(*c) for c in cells))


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
