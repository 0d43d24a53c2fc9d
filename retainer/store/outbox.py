"""Messages that are committed in Redis and not yet known to be in Kafka."""

import time
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from retainer.schemas.outputs import Alert, DeadLetter, OptOut
from retainer.store.connection import Connection


class OutboxPayload(msgspec.Struct):
    """What one commit owes to Kafka. The scores themselves are in the profiles."""

    scored_ids: list[str]
    alerts: list[Alert]
    dead_letters: list[DeadLetter]
    opt_outs: list[OptOut] = []

    def __bool__(self) -> bool:
        return bool(self.scored_ids or self.alerts or self.dead_letters or self.opt_outs)


@dataclass
class Entry:
    bucket: int
    name: str
    payload: OutboxPayload

    @property
    def revision(self) -> bytes:
        """Of all the profiles that its commit wrote."""
        return bytes.fromhex(self.name.partition("-")[2])


def new_entry(bucket: int, revision: bytes, payload: OutboxPayload) -> Entry:
    return Entry(bucket, f"{time.time():.3f}-{revision.hex()}", payload)


async def abandoned_entries(redis: Connection, older_than_s: float) -> list[Entry]:
    """Entries that their own worker should have cleared by now, oldest first in each bucket."""
    entries = []
    for bucket in redis.buckets:
        key = redis.key(bucket, "outbox")
        for name in sorted(name.decode() for name in await redis.call("hkeys", key)):
            overdue = time.time() - float(name.partition("-")[0]) >= older_than_s
            if overdue and (stored := await redis.call("hget", key, name)):
                entries.append(
                    Entry(bucket, name, msgspec.msgpack.decode(stored, type=OutboxPayload))
                )
    return entries


async def acknowledge(
    redis: Connection, entry: Entry, ids: list[str], revisions: NDArray[np.uint64]
) -> list[str]:
    """Clears the entry if the revisions sent are still the newest; else says whose are not."""
    keys = [redis.key(entry.bucket, name) for name in ("outbox", "untouched")]
    arguments = [entry.name, entry.revision]
    as_committed = revisions.tobytes() == entry.revision * len(ids)
    if as_committed and await redis.run("clear", keys, arguments):
        return []
    profiles = redis.profile_keys(entry.bucket, ids)
    changed = await redis.run("acknowledge", [*keys, *profiles], [*arguments, revisions.tobytes()])
    return [ids[row] for row in changed]


async def outbox_size(redis: Connection) -> int:
    return sum([await redis.call("hlen", redis.key(b, "outbox")) for b in redis.buckets])
