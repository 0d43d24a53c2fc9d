"""How often each rule fires, and which are held, for all workers."""

from retainer.store.connection import Connection
from retainer.store.state import HELD


class RedisStormLog:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def count(self, rule: str, epoch: str, today: int, new: int) -> dict[int, int] | None:
        keys = [self._redis.key(0, "state"), self._redis.key(0, f"firings:{rule}")]
        flat = await self._redis.run("count_firings", keys, [HELD + rule, epoch, today, new])
        pairs = zip(flat[::2], flat[1::2], strict=True)
        return {int(day): int(count) for day, count in pairs if day != b"epoch"} or None

    async def hold(self, rule: str, today: int) -> None:
        await self._redis.call("hsetnx", self._redis.key(0, "state"), HELD + rule, today)


async def release_rule(redis: Connection, rule: str) -> bool:
    """False if it was not held. Its usual rate is learnt afresh."""
    state = redis.key(0, "state")
    if not await redis.call("hexists", state, HELD + rule):
        return False
    await redis.call("delete", redis.key(0, f"firings:{rule}"))
    # Or, soon after a backfill, the sweep would only score.
    await redis.call("hdel", state, HELD + rule, "backfilled_on", "backfilled_through")
    await redis.call("hincrby", state, "releases", 1)  # last, so that the sweep finds it released
    return True
