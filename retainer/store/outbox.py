"""Messages that are committed in Redis and not yet known to be in Kafka."""

import secrets
import time
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from retainer.schemas.outputs import Alert, DeadLetter
from retainer.store.connection import Connection


class Owed(msgspec.Struct):
    """What one commit owes to Kafka. The scores themselves are in the profiles."""

    scored_ids: list[str]
    alerts: list[Alert]
    dead_letters: list[DeadLetter]

    def __bool__(self) -> bool:
        return bool(self.scored_ids or self.alerts or self.dead_letters)


@dataclass
class Entry:
    bucket: int
    name: str
    owed: Owed


def new_entry(bucket: int, owed: Owed) -> Entry:
    return Entry(bucket, f"{time.time():.3f}-{secrets.token_hex(8)}", owed)


async def abandoned_entries(redis: Connection, older_than_s: float) -> list[Entry]:
    """Entries that their own worker should have cleared by now, oldest first in each bucket."""
    entries = []
    for bucket in redis.buckets:
        key = redis.key(bucket, "outbox")
        for name in sorted(name.decode() for name in await redis.call("hkeys", key)):
            overdue = time.time() - float(name.partition("-")[0]) >= older_than_s
            if overdue and (stored := await redis.call("hget", key, name)):
                entries.append(Entry(bucket, name, msgspec.msgpack.decode(stored, type=Owed)))
    return entries


async def settle(
    redis: Connection, entry: Entry, ids: list[str], revisions: NDArray[np.uint64]
) -> list[str]:
    """Clears the entry if the revisions sent are still the newest; else says whose are not."""
    keys = [redis.key(entry.bucket, "outbox"), *redis.profile_keys(entry.bucket, ids)]
    return [ids[row] for row in await redis.run("settle", keys, [entry.name, revisions.tobytes()])]


async def outbox_size(redis: Connection) -> int:
    return sum([await redis.call("hlen", redis.key(b, "outbox")) for b in redis.buckets])
