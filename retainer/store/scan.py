"""Lists the subscribers that Redis holds."""

from collections.abc import AsyncIterator

from retainer.store.connection import Connection

PAGE = 2048


async def scan_ids(redis: Connection, bucket: int, cursor: str) -> tuple[str, list[str]]:
    """One page of a bucket's subscribers, and the next cursor. "0" is the first and the last."""
    arguments = [cursor, redis.key(bucket, "p:*"), PAGE]
    following, keys = await redis.run("scan", [redis.key(bucket, "state")], arguments)
    return following.decode(), redis.ids_of(bucket, list(dict.fromkeys(keys)))


async def all_ids(redis: Connection) -> AsyncIterator[list[str]]:
    """Everyone, a page at a time. If Redis shrinks its table meanwhile, some may come twice."""
    for bucket in redis.buckets:
        cursor = None
        while cursor != "0":
            cursor, ids = await scan_ids(redis, bucket, cursor or "0")
            if ids:
                yield ids
