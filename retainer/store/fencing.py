"""Keeps a worker's commit from a Redis that may have lost writes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from retainer.store.connection import Connection
from retainer.store.refusals import slot_migrating
from retainer.store.server_info import ServerInfo
from retainer.store.sockets import WrongServerError
from retainer.store.state import read_bucket


async def run_fenced(
    redis: Connection,
    script: str,
    bucket: int,
    server: str | None,
    keys: Sequence[Any],
    args: Sequence[Any],
) -> Any:
    """Runs a commit script, on no other `server` than the one given, if one is.

    The script's last argument names the counter to raise, and the counts that Redis must have.
    """
    history = redis.histories[bucket]
    before = history.seen
    fence = msgspec.json.encode({"seen": before.counters, "counter": history.own_counter})
    commit = redis.run(script, keys, [*args, fence])
    if server is None:
        reply = await commit
    else:

        def is_expected(info: ServerInfo) -> bool:
            return server.startswith(f"{info.identity}/") and redis.can_vouch_for(info)

        try:
            reply = await redis.only_if(is_expected, commit)
        except WrongServerError:
            now = await read_bucket(redis, bucket)
            if len(redis.buckets) > 1 and now.server == server and not now.restarted:
                raise slot_migrating(redis.address) from None  # only its state has moved so far
            return [b"restarted"]
    if reply[0] == b"written":
        history.note_commit(before, reply[1])
    return reply
