"""Keeps a worker's commit from a Redis that may have lost writes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from retainer.store.connection import Connection
from retainer.store.state import read_bucket


async def run_fenced(
    redis: Connection,
    script: str,
    bucket: int,
    server: str | None,
    keys: Sequence[Any],
    args: Sequence[Any],
) -> Any:
    """Runs a commit script, on no other `server` than the one given."""
    if server and (await read_bucket(redis, bucket)).server != server:
        return [b"restarted"]
    fence = msgspec.json.encode({"seen": {}, "counter": "commits:0"})
    return await redis.run(script, keys, [*args, fence])
