"""Profiles that cannot be read are set aside, so that they hold up nobody else."""

import hashlib
import os

from retainer.profiles.batch import Profiles
from retainer.store.connection import Connection
from retainer.store.suppressions import read_suppressions

KEY = "damaged"  # a hash of the values as they were found, by their keys


async def set_aside(redis: Connection, values: dict[str, bytes | None]) -> None:
    """Each gets a profile that takes events and consent, and is not scored until a repair."""
    ids = list(values)
    profiles, (suppressions, _) = Profiles.blank(ids), await read_suppressions(redis, ids)
    for row, name in enumerate(ids):
        if name in suppressions:
            suppressions[name].restore(profiles, row)
    profiles.fixed["damaged"], profiles.fixed["revision"] = 1, int.from_bytes(os.urandom(8))
    for name, bucket, fresh in zip(ids, redis.buckets_of(ids), profiles.to_bytes(), strict=True):
        value = values[name]
        digest = "" if value is None else hashlib.sha1(value, usedforsecurity=False).hexdigest()
        keys = [*redis.profile_keys(bucket, [name]), redis.key(bucket, KEY)]
        await redis.run("set_aside", keys, [digest, fresh])


async def note_damaged(redis: Connection, subscriber_id: str) -> None:
    (bucket,) = redis.buckets_of([subscriber_id]).tolist()
    (key,) = redis.profile_keys(bucket, [subscriber_id])
    await redis.call("hsetnx", redis.key(bucket, KEY), key, b"")


async def damaged_ids(redis: Connection) -> list[str]:
    ids = []
    for bucket in redis.buckets:
        ids += redis.ids_of(bucket, await redis.call("hkeys", redis.key(bucket, KEY)))
    return sorted(ids)
