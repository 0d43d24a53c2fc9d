"""Lists the subscribers that Redis holds."""

import asyncio
import time
from collections.abc import AsyncIterator

from retainer.store.connection import Connection
from retainer.store.refusals import SlotMigratingError
from retainer.store.server_info import ServerInfo

PAGE = 2048
_MIGRATION_WAIT_S = 120


async def scan_ids(redis: Connection, bucket: int, cursor: str) -> tuple[str, list[str]]:
    """One page of a bucket's subscribers, and the next cursor. "0" is the first and the last."""
    following, ids, _ = await _scan(redis, bucket, cursor)
    return following, ids


async def all_ids(redis: Connection) -> AsyncIterator[list[str]]:
    """Everyone, a page at a time. If Redis resizes, restarts or reshards, some may come twice."""
    for bucket in redis.buckets:
        cursor, disconnects = None, redis.sockets.disconnects
        while cursor != "0":
            cursor, ids, info = await _scan_after_migration(redis, bucket, cursor or "0")
            # Each read from a replica closes the sockets, so there that tells nothing.
            if info.anonymous and not info.is_replica and disconnects != redis.sockets.disconnects:
                cursor, disconnects = None, redis.sockets.disconnects  # it may have restarted
            if ids:
                yield ids


async def _scan(redis: Connection, bucket: int, cursor: str) -> tuple[str, list[str], ServerInfo]:
    """Redis's cursor means nothing to another process, so ours names the one that gave it."""
    position, _, given_by = cursor.partition("@")
    keys = [redis.key(bucket, "p:*"), redis.key(bucket, "absent")]
    (following, found), info = await redis.with_info(redis.run("scan", keys, [position, PAGE]))
    if position != "0" and given_by != info.identity:
        return await _scan(redis, bucket, "0")
    cursor = "0" if following == b"0" else f"{following.decode()}@{info.identity}"
    return cursor, redis.ids_of(bucket, list(dict.fromkeys(found))), info


async def _scan_after_migration(
    redis: Connection, bucket: int, cursor: str
) -> tuple[str, list[str], ServerInfo]:
    deadline = time.monotonic() + _MIGRATION_WAIT_S
    while True:
        try:
            return await _scan(redis, bucket, cursor)
        except SlotMigratingError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)
