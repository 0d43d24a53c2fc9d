"""Reads profiles from Redis."""

import asyncio
from collections.abc import AsyncIterator

import numpy as np

from retainer.profiles.batch import DamagedError, Profiles
from retainer.store.connection import Connection
from retainer.store.damaged import set_aside
from retainer.store.scan import PAGE, all_ids
from retainer.store.suppressions import read_suppressions

_PER_REPLY = 256  # a megabyte, which stays in the CPU's cache on its way through both processes


async def read_profiles(redis: Connection, ids: list[str]) -> Profiles:
    """One that is not stored is blank but for its suppression. A damaged one is set aside."""
    while True:
        stored = await _read_values(redis, ids)
        absent = [name for name, value in zip(ids, stored, strict=True) if value is None]
        suppressions, mistyped = await read_suppressions(redis, absent) if absent else ({}, [])
        try:
            profiles = Profiles.from_bytes(ids, stored)
        except DamagedError as error:
            await set_aside(redis, {ids[row]: stored[row] for row in error.rows})
            continue
        if mistyped:
            await set_aside(redis, dict.fromkeys(mistyped))
            continue
        for row, name in enumerate(ids if suppressions else ()):
            if name in suppressions:
                suppressions[name].restore(profiles, row)
        return profiles


async def _read_values(redis: Connection, ids: list[str]) -> list[bytes | None]:
    stored: list[bytes | None] = [None] * len(ids)
    buckets = redis.buckets_of(ids)

    async def read(bucket: int) -> None:
        rows = np.flatnonzero(buckets == bucket).tolist()
        keys = redis.profile_keys(bucket, [ids[row] for row in rows])
        for start in range(0, len(rows), _PER_REPLY):
            values = await redis.call("mget", keys[start : start + _PER_REPLY])
            for row, value in zip(rows[start : start + _PER_REPLY], values, strict=True):
                stored[row] = value

    await asyncio.gather(*map(read, np.unique(buckets).tolist()))
    return stored


async def all_profiles(redis: Connection) -> AsyncIterator[Profiles]:
    async for ids in all_ids(redis):
        yield await read_profiles(redis, ids)


async def unscored_ids(redis: Connection) -> list[str]:
    """Some of the subscribers for whom a model's answer was no probability."""
    ids = []
    for bucket in redis.buckets:
        keys = await redis.call(
            "srandmember", redis.key(bucket, "unscored"), PAGE // len(redis.buckets)
        )
        ids += redis.ids_of(bucket, keys)
    return ids


async def unscored_count(redis: Connection) -> int:
    return sum([await redis.call("scard", redis.key(b, "unscored")) for b in redis.buckets])
