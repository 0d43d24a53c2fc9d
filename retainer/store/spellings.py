"""Looks for one phone number that is stored under several ids."""

import numpy as np

from retainer.schemas.ids import other_spellings
from retainer.store.connection import Connection
from retainer.store.scan import scan_ids

_SAMPLE = 400  # `status` is asked every few seconds
_MOST_PAGES = 100  # in a Redis that others use too, a page may hold none of ours


async def find_two_spellings(redis: Connection) -> tuple[str, str] | None:
    """Among some of the subscribers, which is enough where a whole source spells them its way."""
    sample: list[str] = []
    for bucket in redis.buckets:
        cursor = "0"
        for _ in range(_MOST_PAGES):
            if len(sample) >= _SAMPLE:
                break
            cursor, ids = await scan_ids(redis, bucket, cursor)
            sample += ids
            if cursor == "0":
                break
    spelt = {other: name for name in sample[:_SAMPLE] for other in other_spellings(name)}
    others = sorted(spelt)
    buckets = redis.buckets_of(others)
    for bucket in np.unique(buckets).tolist():
        names = [others[row] for row in np.flatnonzero(buckets == bucket)]
        keys = redis.profile_keys(bucket, names)
        if await redis.call("exists", *keys):
            values = await redis.call("mget", keys)
            for name, value in zip(names, values, strict=True):
                if value:
                    return spelt[name], name
    return None
