"""Contact caps and daily budgets that all workers share."""

import hashlib
from typing import cast

import msgspec

from retainer.schemas.outputs import WithheldReason
from retainer.schemas.quotas import Claim
from retainer.store.connection import Connection


class RedisLedger:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def claim(self, claims: list[Claim]) -> list[WithheldReason | None]:
        if not claims:
            return []
        keys = [self._key(quota.name) for claim in claims for quota in claim.quotas]
        hashed = [claim._replace(holder=_hashed(claim.holder)) for claim in claims]
        answers = await self._redis.run("claim", keys, [msgspec.json.encode(hashed)])
        return [cast(WithheldReason, answer.decode()) or None for answer in answers]

    def _key(self, quota: str) -> str:
        return self._redis.key(0, f"quota:{_hashed(quota)}")


def _hashed(text: str) -> str:
    """So that no id outlives an erasure here."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]
